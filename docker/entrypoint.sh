#!/usr/bin/env bash
# Runs a command with ROS, the driver and PAV on its paths.
set -e
# shellcheck source=/dev/null
source /opt/franka/install/setup.bash
# shellcheck source=/dev/null
source /opt/pav/ros2_ws/activate
exec "$@"
