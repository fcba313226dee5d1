"""Three Meta-World tasks, such as `--task gym:examples.metaworld.task:PickPlace-v0`.

Meta-World needs MuJoCo 3.3.0. After `make setup`, put `PYTHONPATH=.venv/metaworld` before the command.
"""

import math
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from metaworld import ALL_V3_ENVIRONMENTS
from numpy.typing import ArrayLike

TASKS = {"PickPlace-v0": "pick-place", "PegInsertSide-v0": "peg-insert-side", "ShelfPlace-v0": "shelf-place"}
STEP_LIMIT = 200
SUCCESS_RADIUS = 0.07


def original_task(name: str) -> Any:
    """Meta-World's own, with the goal in view, and scenes drawn from the seed and not from a list of 50."""
    original = ALL_V3_ENVIRONMENTS[f"{name}-v3"]()
    original._partially_observable, original._freeze_rand_vec = False, False
    original._set_task_called = original.seeded_rand_vec = True
    del original.sawyer_observation_space
    return original


class MetaWorld(gymnasium.Env):
    """The original's motion, observation and success, without the shaped reward that takes most of its time.

    Observation (39,): the hand's position and opening, the object's pose and seven zeros; the same for the
    step before; the goal. Action (4,), from -1 to 1: the hand's move in cm, and the gripper's effort.
    """

    metadata: ClassVar[dict] = {"render_modes": [], "render_fps": 80}

    def __init__(self, name: str) -> None:
        self.original = original_task(name)
        self.action_space = self.original.action_space
        self.observation_space = self.original.sawyer_observation_space
        data = self.original.data
        self._hand, self._right, self._left = (
            data.body(part).xpos for part in ("hand", "rightclaw", "leftclaw")
        )
        self._find_object(name, data)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        # Meta-World's own `reset` ignores the seed, and builds a scene that it throws away.
        first, _ = MujocoEnv.reset(self.original, seed=seed)
        self._now, self._goal = first[:18], first[36:]
        return np.concatenate([self._now, self._now, self._goal]), {"success": False}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        original, space = self.original, self.observation_space
        original.set_xyz_action(action[:3])
        original.data.ctrl = action[3], -action[3]
        mujoco.mj_step(original.model, original.data, original.frame_skip)
        mujoco.mj_forward(original.model, original.data)
        before, self._now = self._now, self._hand_and_object()
        observation = np.concatenate([self._now, before, self._goal]).clip(space.low, space.high)
        success = self._succeeded()
        return observation, float(success), success, False, {"success": success}

    def _hand_and_object(self) -> np.ndarray:
        now = np.zeros(18)
        now[:3], now[4:7], now[7:11] = self._hand, self._position, self._quaternion()
        now[3] = min(math.dist(self._right, self._left) / 0.1, 1.0)
        return now

    def _find_object(self, name: str, data: mujoco.MjData) -> None:
        """Keeps views of `data`, which follow the simulation."""
        if name == "peg-insert-side":
            self._position, self._rotation = data.site("pegGrasp").xpos, data.site("pegGrasp").xmat
            self._judged, self._miss_scale = data.site("pegHead").xpos, np.array([1.0, 2.0, 2.0])
        else:
            self._position, self._rotation = data.body("obj").xpos, data.geom("objGeom").xmat
            self._judged, self._miss_scale = self._position, np.ones(3)

    def _quaternion(self) -> ArrayLike:
        """The object's, as SciPy gives it to the original: w last, and the largest part positive."""
        quaternion = np.zeros(4)
        mujoco.mju_mat2Quat(quaternion, self._rotation)
        w, x, y, z = quaternion.tolist()
        return (x, y, z, w) if max(x, y, z, w, key=abs) > 0 else (-x, -y, -z, -w)

    def _succeeded(self) -> bool:
        return math.hypot(*(self._judged - self._goal) * self._miss_scale) <= SUCCESS_RADIUS


for task_id, task_name in TASKS.items():
    gymnasium.register(task_id, MetaWorld, max_episode_steps=STEP_LIMIT, kwargs={"name": task_name})
