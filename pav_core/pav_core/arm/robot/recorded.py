"""The arm that an episode ran on, as its bag keeps it. Reading it back needs neither files nor ROS."""

import json
from functools import lru_cache

import numpy as np

from pav_core.arm.robot.description import Robot, build_robot, load_robot
from pav_core.arm.robot.robot_file import SHIPPED_ROBOTS, RobotFile
from pav_core.arm.robot.urdf import MAX_JOINTS, Joint, Urdf, Vector
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings


class _Description(Settings):
    file: RobotFile
    joints: tuple[Joint, ...]
    box: tuple[Vector, Vector] | None = None


def describe(robot: Robot, box: Floats | None = None) -> str:
    """For `EpisodeInfo.robot_description`. `box` is the workspace's lower and upper corner, (2, 3) m."""
    return json.dumps(
        {
            "file": robot.file.model_dump(exclude_unset=True, exclude={"urdf"}),
            "joints": [joint.model_dump(exclude_defaults=True) for joint in robot.urdf.joints],
            "box": None if box is None else box.tolist(),
        }
    )


def recorded_robot(info: EpisodeInfo) -> Robot | None:
    """None unless the episode ran on an arm whose kinematics are known."""
    return _read(info.robot, info.robot_description)[0]


def recorded_box(info: EpisodeInfo) -> Floats | None:
    """(2, 3) m: the corners of the workspace that the episode ran with."""
    return _read(info.robot, info.robot_description)[1]


@lru_cache(maxsize=8)
def _read(name: str, text: str) -> tuple[Robot | None, Floats | None]:
    try:
        if not text:  # A simulated episode, or one of bag format 1 or 2.
            return load_robot(name) if name in SHIPPED_ROBOTS else None, None
        description = _Description.model_validate_json(text)
        robot = build_robot(description.file, Urdf("the bag", description.joints[:MAX_JOINTS]))
    except (PavError, ValueError):
        return None, None
    return robot, np.array(description.box) if description.box else None
