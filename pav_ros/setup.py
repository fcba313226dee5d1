from glob import glob

from setuptools import find_packages, setup

PROGRAMS = [
    "bridge",
    "bringup",
    "demo",
    "doctor",
    "executor",
    "franka_bridge",
    "franka_sim",
    "monitor",
    "recorder",
    "replay",
    "send",
    "series",
    "stand_in",
    "trials",
]

setup(
    name="pav_ros",
    version="0.3.0",
    description="ROS 2 nodes that run a policy on a ros2_control arm, with PAV choosing each horizon",
    license="Apache-2.0",
    packages=find_packages(include=["pav_ros*"]),
    package_data={"pav_ros": ["py.typed", "*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pav_ros"]),
        ("share/pav_ros", ["package.xml"]),
        ("share/pav_ros/config", glob("config/*.yaml")),
        ("share/pav_ros/launch", glob("../launch/*.launch.py")),
        ("share/pav_ros/rviz", glob("rviz/*.rviz")),
    ],
    entry_points={"console_scripts": [f"{name} = pav_ros.{name}.__main__:main" for name in PROGRAMS]},
)
