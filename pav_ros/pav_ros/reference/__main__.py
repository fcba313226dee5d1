import sys

from pav_ros.reference.program import main

if __name__ == "__main__":
    sys.exit(main())
