"""Two more Meta-World tasks, such as `--task gym:examples.pauses.task:BinPicking-v0`.

The tasks are unchanged. The pauses are in the demonstrations that their policies learnt from.
"""

import math

import gymnasium
import mujoco
import numpy as np

from examples.metaworld.task import MetaWorld

TASKS = {"BinPicking-v0": "bin-picking", "BoxClose-v0": "box-close"}
STEP_LIMIT = 240
"""The 200 of the other Meta-World tasks, and two median pauses."""
_CARRIED = {"bin-picking": ("obj", 0.05), "box-close": ("top_link", 0.08)}
"""The body to carry, and how near to the goal it must come, in m."""


class CarryTask(MetaWorld):
    """Move a cube from one bin into another, or put a lid on a box."""

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        # Twice, as the original does. The lid would otherwise settle against the box of the scene before.
        super().reset(seed=seed)
        return super().reset(seed=seed)

    def _find_object(self, name: str, data: mujoco.MjData) -> None:
        body, self._radius = _CARRIED[name]
        self._position, self._orientation = data.body(body).xpos, data.body(body).xquat

    def _quaternion(self) -> np.ndarray:
        return self._orientation

    def _succeeded(self) -> bool:
        return math.dist(self._position, self._goal) <= self._radius


for task_id, task_name in TASKS.items():
    # Gymnasium's checker warns of the lid's goal, whose height never varies.
    gymnasium.register(
        task_id, CarryTask, max_episode_steps=STEP_LIMIT, disable_env_checker=True, kwargs={"name": task_name}
    )
