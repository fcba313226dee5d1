"""Mishaps that strike once in an episode: an object is nudged, or the grasp slips. Lengths are in m.

The seed says whether one strikes, and how far the task has come by then. No clock is read, so every selector
meets it at the same point of the task, however long it has waited for its policy.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np

from pav_core.plugins.franka.simulator.scenes import AREA, CUBE_SIZE
from pav_core.records.arrays import Floats

CHANCE = 0.8
"""The other episodes are exactly those of the undisturbed task."""
NUDGE_LENGTHS = (0.02, 0.04)
SLIP_LENGTHS = (0.007, 0.012)
_CARRYING_REACH = (0.10, 0.18)
_DURATION = 0.3
"""s."""


class Disturbance(ABC):
    """It moves `body` by `shift`, (3,), at an even speed."""

    def __init__(self, data: mujoco.MjData, body: str, shift: Floats) -> None:
        self._data = data
        self.body = body
        self.shift = shift
        self.struck = False
        self._seconds_left = _DURATION

    def advance(self, seconds: float) -> None:
        """Call it before the physics advances by `seconds`."""
        self.struck = self.struck or self._is_due()
        if self.struck and self._seconds_left > 0:
            spent = min(seconds, self._seconds_left)
            self._seconds_left -= spent
            _place(self._data, self.body)[:] += self.shift * spent / _DURATION

    @abstractmethod
    def _is_due(self) -> bool: ...

    def _hand_is_within(self, reach: float, body: str) -> bool:
        return bool(np.linalg.norm(self._data.site("fingertip").xpos - _place(self._data, body)) < reach)

    def _cube_is_lifted(self) -> bool:
        return bool(_place(self._data, "cube")[2] > CUBE_SIZE)


class Nudge(Disturbance):
    """Someone pushes `body` along the table as the fingertip comes within a distance drawn from `reach`."""

    def __init__(
        self, data: mujoco.MjData, rng: np.random.Generator, body: str, reach: tuple[float, float]
    ) -> None:
        self._reach = rng.uniform(*reach)
        heading = rng.uniform(0, 2 * np.pi)
        push = rng.uniform(*NUDGE_LENGTHS) * np.array([np.cos(heading), np.sin(heading)])
        end = _place(data, body)[:2] + push
        super().__init__(data, body, np.append(np.where((end < AREA[0]) | (end > AREA[1]), -push, push), 0))

    def _is_due(self) -> bool:
        # The lower cube is left alone while the hand only passes it on the way to the other.
        is_wanted = self.body != "base" or self._cube_is_lifted()
        return is_wanted and self._hand_is_within(self._reach, self.body)


class Slip(Disturbance):
    """The carried cube slides along the fingers' pads, on its way to the lower cube.

    It stays in the hand: the built-in policy does not fetch a dropped cube, however soon it looks again.
    """

    def __init__(self, data: mujoco.MjData, rng: np.random.Generator) -> None:
        self._reach = rng.uniform(*_CARRYING_REACH)
        super().__init__(data, "cube", np.array([rng.choice([-1, 1]) * rng.uniform(*SLIP_LENGTHS), 0, 0]))

    def _is_due(self) -> bool:
        return self._cube_is_lifted() and self._hand_is_within(self._reach, "base")


def _place(data: mujoco.MjData, body: str) -> Floats:
    """(3,): the simulator's own numbers, so writing them moves the body."""
    [mocap] = data.model.body(body).mocapid
    place: Floats = data.mocap_pos[mocap] if mocap >= 0 else data.joint(body).qpos[:3]
    return place


_NUDGED_CUBE = partial(Nudge, body="cube", reach=(0.07, 0.25))
_MISHAPS: dict[str, tuple[Callable[[mujoco.MjData, np.random.Generator], Disturbance], ...]] = {
    "place_cube_disturbed": (_NUDGED_CUBE,),
    "stack_cubes_disturbed": (_NUDGED_CUBE, partial(Nudge, body="base", reach=_CARRYING_REACH), Slip),
    "press_button_disturbed": (partial(Nudge, body="guard", reach=(0.10, 0.28)),),
}


def draw_disturbance(task: str, data: mujoco.MjData, rng: np.random.Generator) -> Disturbance | None:
    """The one that this episode will meet, if any. The scene must be arranged."""
    if task not in _MISHAPS or rng.random() >= CHANCE:
        return None
    mishaps = _MISHAPS[task]
    return mishaps[rng.integers(len(mishaps))](data, rng)
