"""A user's own task and policy, as one file that knows nothing of PAV.

A point must stop on a goal. The policy misjudges the distance, so short horizons succeed more often.
"""

import gymnasium
import numpy as np

CHUNK = 12


class Reach(gymnasium.Env):
    """`form` is that of the observation. `fault` makes it misbehave."""

    action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, form="vector", tolerance=0.03, success_key="is_success", fault=None):
        self.form, self.tolerance, self.success_key, self.fault = form, tolerance, success_key, fault
        self.observation_space = gymnasium.spaces.Box(-9, 9, (5,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point, self.goal, self.steps = np.zeros(2), self.np_random.uniform(0.4, 0.9, 2), 0
        return self._observation(), {}

    def step(self, action):
        assert action.dtype == np.float32
        self.steps += 1
        if self.fault == "raises" and self.steps == 3:
            raise RuntimeError("the cable\nhas snapped")
        self.point = self.point + action
        success = np.linalg.norm(self.goal - self.point) < self.tolerance
        return self._observation(), 0.0, False, False, {self.success_key: success}

    def _observation(self):
        vector = np.array([*self.point, *self.goal, self.steps / 20])
        if self.fault == "grows" and self.steps == 3:
            return np.append(vector, 0)
        if self.form == "vector":
            return vector
        seen = {"robot": {"point": self.point}, "goal": self.goal, "prompt": "reach the goal"}
        if self.form == "pictures":
            seen["cam/top"] = np.full((6, 8, 3), 255 * self.goal[0], np.uint8)
        return seen


def act(observation, seed=None):
    if isinstance(observation, dict):
        observation = np.append(observation["robot"]["point"], observation["goal"])
    guess = (observation[2:4] - observation[:2]) * np.random.default_rng(seed).normal(1, 0.3, 2)
    return np.diff(1 - 0.75 ** np.arange(CHUNK + 1))[:, None] * guess


def act_with_context(observation, seed=None):
    return {"actions": act(observation, seed), "context": observation[2:4] - observation[:2]}


gymnasium.register("Reach-v0", entry_point=Reach, max_episode_steps=20, disable_env_checker=True)
