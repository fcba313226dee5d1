import sys

from pav_ros.executor.node import main

if __name__ == "__main__":
    sys.exit(main())
