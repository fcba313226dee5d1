import sys

from pav_ros.stand_in.node import main

if __name__ == "__main__":
    sys.exit(main())
