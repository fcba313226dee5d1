import sys

from pav_ros.trials.program import main

if __name__ == "__main__":
    sys.exit(main())
