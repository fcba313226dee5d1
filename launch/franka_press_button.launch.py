"""PAV on the task press_button. `ros2 launch` lists the arguments with --show-args."""

from launch import LaunchDescription
from pav_ros.launching.description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("press_button")
