"""Environments by task name."""

from typing import Any

from pav_core.arm.robot.description import Robot
from pav_core.records.errors import PavError
from pav_core.records.tasks import find_task


def open_env(task: str, robot: Robot | None = None) -> Any:
    """The simulator of a known task, with its own arm unless `robot` is given."""
    if not (open_simulator := find_task(task).open_env):
        raise PavError(f"Task {task} has no simulator", "Run it on the robot")
    return open_simulator(task, robot) if robot else open_simulator(task)
