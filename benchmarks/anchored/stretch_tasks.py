"""Three small tasks that are calm but for one stretch, at a place that the state shows.

Each runs through `Chooser`, as a user's own loop would. A point must follow a path of about 100 steps, and
fails if it strays too far. The policy plans 32 steps without feedback, with some noise of its own.
"""

from abc import ABC, abstractmethod

import numpy as np

from pav_core import Chooser

CHUNK = 32
_AHEAD = np.arange(1, CHUNK + 1)[:, None]
_MOST_STEPS = 200


class Stretch(ABC):
    baseline: int
    """The longest fixed horizon that scores about 95 %. Shorter ones gain little for many more queries."""

    def __init__(self, seed: int) -> None:
        # Disturbances come from a stream of their own, so that all selectors meet the same ones.
        self.world, self.noise = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
        self.state = self.start()

    @abstractmethod
    def start(self) -> np.ndarray:
        """The first state. Its first number is the progress, which ends the episode at 1."""

    @abstractmethod
    def policy(self) -> np.ndarray: ...

    @abstractmethod
    def step(self, action: np.ndarray) -> bool:
        """Whether the point is still on its path."""

    @classmethod
    def run(cls, chooser: Chooser, seed: int) -> dict[str, int]:
        task, queries, steps, is_safe = cls(seed), 0, 0, True
        with chooser.episode(cls.__name__, scene=seed) as episode:
            while is_safe and task.state[0] < 1 and steps < _MOST_STEPS:
                queries += 1
                for action in episode.prefix(task.policy(), state=task.state.copy()):
                    is_safe, steps = task.step(action), steps + 1
                    episode.observe(state=task.state.copy())
                    if not is_safe or task.state[0] >= 1:
                        break
            episode.label(success := bool(is_safe and task.state[0] >= 1))
        return {"success": int(success), "queries": queries}


class Crosswind(Stretch):
    """Velocity actions. Gusts push the point sideways in the middle fifth. The state is x and y."""

    baseline = 3

    def start(self) -> np.ndarray:
        return np.array([self.world.uniform(0, 0.05), self.world.normal(0, 0.005)])

    def policy(self) -> np.ndarray:
        back = -0.7 * self.state[1] * 0.3 ** (_AHEAD - 1)
        return np.hstack([np.full_like(back, 0.01), back]) + self.noise.normal(0, 0.0003, (CHUNK, 2))

    def step(self, action: np.ndarray) -> bool:
        gust = self.world.normal(0, 0.01) * (0.4 <= self.state[0] < 0.6)
        self.state += action + np.array([0, gust])
        return bool(abs(self.state[1]) < 0.047)


class Conveyor(Stretch):
    """Position actions. The part to be followed wanders in the last fifth. The state is x, y and its y."""

    baseline = 4

    def start(self) -> np.ndarray:
        return np.array([self.world.uniform(0, 0.05), *[self.world.uniform(-0.1, 0.1)] * 2])

    def policy(self) -> np.ndarray:
        x, y, part = self.state
        return np.hstack([x + 0.01 * _AHEAD, part + (y - part) * 0.3**_AHEAD + self.noise.normal(0, 0.002)])

    def step(self, action: np.ndarray) -> bool:
        self.state = np.array([*action, self.state[2] + self.world.normal(0, 0.01) * (self.state[0] >= 0.8)])
        return bool(abs(self.state[1] - self.state[2]) < 0.054)


class Gravel(Stretch):
    """Velocity actions along a curve. A patch whose place differs makes the point slip.

    The state is x, y and the x at which the patch begins.
    """

    baseline = 4

    def start(self) -> np.ndarray:
        return np.array([0, 0, self.world.uniform(0.1, 0.7)])

    def policy(self) -> np.ndarray:
        x, y, _ = self.state
        path = self.curve(x + 0.01 * _AHEAD) + (y - self.curve(x)) * 0.3**_AHEAD
        moves = np.hstack([np.full_like(path, 0.01), np.diff(path, axis=0, prepend=y)])
        return moves + self.noise.normal(0, 0.0005, (CHUNK, 2))

    def step(self, action: np.ndarray) -> bool:
        is_on_patch = 0 <= self.state[0] - self.state[2] < 0.2
        self.state[:2] += action + self.world.normal(0, [0.003, 0.01]) * is_on_patch
        return bool(abs(self.state[1] - self.curve(self.state[0])) < 0.054)

    @staticmethod
    def curve(x: np.ndarray) -> np.ndarray:
        return 0.1 * np.sin(2 * np.pi * x)


STRETCHES = {"crosswind": Crosswind, "conveyor": Conveyor, "gravel": Gravel}
