"""PAV on the task place_cube. `ros2 launch` lists the arguments with --show-args."""

from launch import LaunchDescription
from pav_ros.launching.description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("place_cube")
