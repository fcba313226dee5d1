"""PAV on any arm: robot:=NAME_OR_FILE task:=NAME instruction:=TEXT. --show-args lists the rest."""

from launch import LaunchDescription
from pav_ros.launching.description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("", "arm.launch.py")
