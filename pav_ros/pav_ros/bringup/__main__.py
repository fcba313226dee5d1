import sys

from pav_ros.bringup.program import main

if __name__ == "__main__":
    sys.exit(main())
