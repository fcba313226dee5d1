"""Environments by task name."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from pav_core.envs.tasks import find_task
from pav_core.errors import PavError
from pav_core.execution.robots import PANDA, Robot

if TYPE_CHECKING:
    from pav_core.envs.franka import FrankaEnv


def open_env(task: str, robot: Robot = PANDA) -> "FrankaEnv":
    find_task(task)
    if find_spec("mujoco") is None:
        raise PavError("The simulator needs MuJoCo", "Install pav_core with its `sim` extra")
    from pav_core.envs.franka import FrankaEnv

    return FrankaEnv(task, robot)
