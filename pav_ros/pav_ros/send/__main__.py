import sys

from pav_ros.send.program import main

if __name__ == "__main__":
    sys.exit(main())
