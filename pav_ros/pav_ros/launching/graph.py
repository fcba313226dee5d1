"""The node graph: which programs run, with which parameters. The launch files and `bringup` both read it."""

import json
import logging
import shutil
from dataclasses import dataclass
from typing import Any

from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS
from pav_core.records.settings import parse_settings
from pav_core.records.tasks import known_tasks
from pav_ros.common.cameras import CameraSettings
from pav_ros.common.profiles import DriverSettings, find_profile
from pav_ros.launching.arguments import LaunchArguments, Parameters
from pav_ros.launching.layout import layout_for

PREFIX = ["setpriv", "--pdeathsig", "TERM", "env", "--ignore-signal=INT"]
"""Goes before each program. It ends with its launcher, and Ctrl-C cannot break into its imports."""
_NEEDS_ALL_NODES = {"needs_bridge": True, "needs_recorder": True}
_SIMULATED = {"simulated": True, "policy": "builtin", "speed_scale": 1.0}
"""The executor's own defaults are those for a real arm. These replace them where nothing real can move."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Program:
    name: str
    arguments: list[str]
    package: str = "pav_ros"
    essential: bool = True
    """Whether its end ends all the others."""


def describe(task: str, arguments: LaunchArguments, sections: dict[str, Parameters]) -> list[Program]:
    """`task` is the launch file's own, or empty. The argument of that name outranks it."""
    profile = find_profile(arguments)
    driver = arguments.model_dump(include=set(DriverSettings.model_fields), exclude_defaults=True)
    arguments.load_robot()  # A wrong URDF file is told once, and not by each node.

    def parameters(node: str, defaults: Parameters) -> Parameters:
        return defaults | sections.get(node, {}) | arguments.parameters_for(node)

    arm = driver | {"robot": "panda" if profile.simulated else arguments.robot}
    simulated = _SIMULATED if profile.simulated else {}
    executor = parameters("executor", {"task": task} | arm | simulated | _NEEDS_ALL_NODES)
    _check_task(executor, task)
    cameras = _cameras(executor)
    nodes = {
        profile.bridge: parameters(profile.bridge, driver | {"robot": arguments.robot}),
        "executor": executor,
        "recorder": parameters("recorder", {"camera_topics": list(cameras.values())}),
        "monitor": parameters("monitor", arm),
    }
    if profile.simulated:
        nodes["franka_sim"] = parameters("franka_sim", _scene(str(executor["task"]), task) | driver)
    for node in sorted(sections.keys() - nodes.keys()):
        _log.warning(
            "The parameters under %s are not used: it does not run on robot:=%s", node, arguments.robot
        )
    if arguments.episodes:
        nodes["series"] = {"episodes": arguments.episodes, "seed": nodes["franka_sim"].get("seed", 0)}
    remappings = {"/pav/joint_targets": profile.trajectory_topic, "/joint_states": profile.joint_topic}
    remappings["/robot_description"] = "/robot_description" if profile.simulated else profile.urdf_topic
    programs = [
        Program(name, _ros_arguments(values, remappings), essential=name != "monitor")
        for name, values in nodes.items()
    ]
    return [*programs, _rviz(profile.file.base, cameras)] if arguments.rviz else programs


def _cameras(executor: Parameters) -> dict[str, str]:
    """The topics of the cameras to record and show: the policy's, and the usual three where there is room.

    The first three take the places of front, wrist and side in RViz.
    """
    given = {name: value for name, value in executor.items() if name in CameraSettings.model_fields}
    settings = parse_settings(CameraSettings, given, "Launch argument")
    used = settings.camera_topics()
    others = [camera for camera in used if camera not in CAMERAS]
    names = [camera if camera in used or not others else others.pop(0) for camera in CAMERAS]
    return {camera: settings.camera_topic(camera) for camera in names + others}


def _check_task(executor: Parameters, own_task: str) -> None:
    if not (task := str(executor["task"]).strip()):
        raise PavError(
            "No task is named", f"Give task:=NAME instruction:=TEXT, or one of {', '.join(known_tasks())}"
        )
    if own_task and own_task != task:
        _log.warning("The task is %s, in place of %s", task, own_task)
    if task not in known_tasks() and not str(executor.get("instruction", "")).strip():
        raise PavError(
            f"Unknown task {task!r:.80}",
            f"Choose from {', '.join(known_tasks())}, or give a task of your own its instruction:=TEXT",
        )


def _scene(*tasks: str) -> Parameters:
    """The first that can be simulated. In another task's scene, the simulator's verdict would be false."""
    for task in tasks:
        if task in known_tasks():
            return {"task": task}
    _log.warning(
        "The simulator has no scene for %s. It shows its default one; you label the episodes", tasks[0]
    )
    return {"judge": False}


def _rviz(frame: str, cameras: dict[str, str]) -> Program:
    if shutil.which("rviz2") is None:
        raise PavError("rviz2 is not installed", "Install ros-$ROS_DISTRO-rviz2, or leave out rviz:=true")
    words = ["-d", str(layout_for(cameras)), "-f", frame]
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
