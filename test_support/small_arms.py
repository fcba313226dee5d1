"""The shipped ur5e and so101, on made-up URDFs of six and five joints."""

import json
from pathlib import Path

from pav_core.arm.robot.description import Robot, load_robot
from pav_core.arm.robot.robot_file import SHIPPED_ROBOTS
from pav_core.records.settings import read_mapping

URDFS = {
    "ur5e": Path(__file__).with_name("arms") / "six.urdf",
    "so101": Path(__file__).with_name("arms") / "five.urdf",
}


def small_robot(name: str) -> Robot:
    return load_robot(name, URDFS.get(name, ""))


def robot_file(folder: Path, like: str, **changes: object) -> Path:
    """A copy of a shipped robot's file that names its URDF. A change to None takes a key out."""
    values = read_mapping(SHIPPED_ROBOTS[like]) | {"urdf": str(URDFS[like])} | changes
    path = folder / f"my_{like}.yaml"
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))
    return path
