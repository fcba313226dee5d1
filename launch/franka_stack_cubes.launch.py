"""PAV on the task stack_cubes. `ros2 launch` lists the arguments with --show-args."""

from launch import LaunchDescription
from pav_ros.launching.description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("stack_cubes")
