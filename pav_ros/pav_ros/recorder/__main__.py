import sys

from pav_ros.recorder.node import main

if __name__ == "__main__":
    sys.exit(main())
