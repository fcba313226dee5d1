import sys

from pav_ros.bridge.node import main

if __name__ == "__main__":
    sys.exit(main())
