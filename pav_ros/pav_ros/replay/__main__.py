import sys

from pav_ros.replay.program import main

if __name__ == "__main__":
    sys.exit(main())
