"""The node graph: which programs run, with which parameters. The launch files and `bringup` both read it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory

from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS
from pav_core.records.tasks import find_task
from pav_ros.common.profiles import DriverSettings, find_profile
from pav_ros.launching.arguments import LaunchArguments, Parameters

PREFIX = ["setpriv", "--pdeathsig", "TERM", "env", "--ignore-signal=INT"]
"""Goes before each program. It ends with its launcher, and Ctrl-C cannot break into its imports."""
_FOR_EXECUTOR = {
    "policy",
    "policy_profile",
    "verifier",
    "selector",
    "instruction",
    "max_steps",
    "dry_run",
    "speed_scale",
    *(f"{name}_camera" for name in CAMERAS),
}


@dataclass(frozen=True)
class Program:
    name: str
    arguments: list[str]
    package: str = "pav_ros"
    essential: bool = True
    """Whether its end ends all the others."""


def describe(task: str, arguments: LaunchArguments, sections: dict[str, Parameters]) -> list[Program]:
    """An argument outranks the same parameter in a node's section of the parameter file."""
    find_task(task)
    profile = find_profile(arguments)
    robot, driver = profile.robot.name, arguments.model_dump(include=set(DriverSettings.model_fields))

    def parameters(node: str, defaults: Parameters, *names: str) -> Parameters:
        return defaults | sections.get(node, {}) | arguments.model_dump(include=set(names), exclude_none=True)

    executor = parameters("executor", {"task": task, "robot": robot}, *_FOR_EXECUTOR)
    cameras = {f"/camera/{name}/image_raw": executor.get(f"{name}_camera") for name in CAMERAS}
    cameras = {standard: topic or standard for standard, topic in cameras.items()}
    # A simulator that the computer is too busy for is no fault of the robot.
    patience = {"max_state_age": 1.0} if profile.simulated else {}
    nodes = {
        "franka_bridge": parameters("franka_bridge", driver | patience),
        "executor": executor,
        "recorder": parameters("recorder", {"camera_topics": list(cameras.values())}, "rollouts"),
        "monitor": parameters("monitor", {"robot": robot}),
    }
    if profile.simulated:
        nodes["franka_sim"] = parameters("franka_sim", {"task": task}, "seed", "judge")
    if arguments.episodes:
        nodes["series"] = {"episodes": arguments.episodes, "seed": nodes["franka_sim"].get("seed", 0)}
    remappings = {"/pav/joint_targets": profile.trajectory_topic, "/joint_states": profile.joint_topic}
    programs = [
        Program(name, _ros_arguments(values, remappings), essential=name != "monitor")
        for name, values in nodes.items()
    ]
    return [*programs, _rviz(robot, cameras)] if arguments.rviz else programs


def _rviz(robot: str, cameras: dict[str, Any]) -> Program:
    if shutil.which("rviz2") is None:
        raise PavError("rviz2 is not installed", "Install ros-$ROS_DISTRO-rviz2, or leave out rviz:=true")
    layout = Path(get_package_share_directory("pav_ros"), "rviz", "pav.rviz")
    words = ["-d", str(layout), "-f", f"{robot}_link0", *_ros_arguments({}, cameras)]
    return Program("rviz2", words, package="rviz2", essential=False)


def _ros_arguments(parameters: Parameters, remappings: dict[str, Any]) -> list[str]:
    words = ["--ros-args"]
    for name, value in parameters.items():
        if isinstance(value, list) and {type(item) for item in value} == {int, float}:
            value = [float(item) for item in value]  # ROS refuses [0, 0.5].
        words += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False, default=str)}"]
    for name, topic in remappings.items():
        if name != topic:
            words += ["-r", f"{name}:={topic}"]
    return words
