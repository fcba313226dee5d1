"""gym-pusht's PushT, with the pusher's last move in view: `--task gym:examples.pusht.task:PushT-v0`."""

import math
import os
from typing import Any

import gymnasium
import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
from gym_pusht.envs import PushTEnv

# A block further than this from the goal, in pixels or radians, cannot cover 95 % of it.
NEAR_DISTANCE, NEAR_ANGLE = 7.0, 0.1


class PushT(PushTEnv):
    """The original's motion and success to the last bit, but faster. The reward is 1 on success.

    Observation (7,): the pusher's x and y, the block's x, y and angle, and the pusher's last move in x and y.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(obs_type="state", **options)
        self.observation_space = gymnasium.spaces.Box(-1024, 1024, (7,), np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        state, _ = super().reset(seed=seed, options=options)
        return np.append(state, [0, 0]), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        target_x, target_y = map(float, action)
        pusher, block = self.agent, self.block
        x, y = start_x, start_y = pusher.position
        speed_x, speed_y = pusher.velocity
        # The original's controller on plain floats. Its small arrays cost more than the physics.
        for _ in range(round(1 / (self.dt * self.control_hz))):
            speed_x += (self.k_p * (target_x - x) - self.k_v * speed_x) * self.dt
            speed_y += (self.k_p * (target_y - y) - self.k_v * speed_y) * self.dt
            pusher.velocity = speed_x, speed_y
            self.space.step(self.dt)
            x, y = pusher.position
        success = self.near_goal() and bool(self._get_coverage() > self.success_threshold)
        observation = np.array([x, y, *block.position, block.angle % math.tau, x - start_x, y - start_y])
        return observation, float(success), success, False, {"is_success": success}

    def near_goal(self) -> bool:
        x, y, angle = self.goal_pose.tolist()
        return (
            abs(math.remainder(self.block.angle - angle, math.tau)) < NEAR_ANGLE
            and math.dist(self.block.position, (x, y)) < NEAR_DISTANCE
        )

    def _handle_collision(self, *_: object) -> None:
        """The original counts contacts here, for its `info` alone."""


gymnasium.register("PushT-v0", entry_point=PushT, max_episode_steps=300)
