"""PAV on a task of your own: task:=NAME instruction:=TEXT. --show-args lists the other arguments."""

from launch import LaunchDescription
from pav_ros.launching.description import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description()
