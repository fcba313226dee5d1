import sys

from pav_ros.franka_sim.node import main

if __name__ == "__main__":
    sys.exit(main())
