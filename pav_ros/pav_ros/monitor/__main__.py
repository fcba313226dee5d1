import sys

from pav_ros.monitor.node import main

if __name__ == "__main__":
    sys.exit(main())
