"""A scripted operator with the habits of people who teleoperate. The teleop policy learns from it.

It does a task in legs, each at a pace of its own, often stops between two, and has two ways to reach down
and two ways round the post. Unlike the plain demonstrator it has a memory, which no camera shows.
Everything is batched over N frames. Lengths are in m.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.plugins.franka.simulator.demonstrator import Flags, Style, habit, play
from pav_core.plugins.franka.simulator.scenes import POST_X
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE

MEDIAN_PAUSE = 2.4
"""s. Pauses are log-normal: nine in ten last between half and twice this."""
_PAUSE_SPREAD = 0.42
_PACES = (0.7, 1.3)
_TRAVEL_SPEED = 0.28 / CONTROL_RATE
_ACCELERATION = 0.6 / CONTROL_RATE**2
_ARRIVED = 0.02
_ABOVE = np.array([0, 0, 0.16])


class Intent(NamedTuple):
    """What the operator has in mind."""

    leg: NDArray[np.int64]
    pause: NDArray[np.int64]
    """Steps left to wait before the leg."""
    way: Flags
    """Which of two."""
    scatter: Floats
    """(N, 3): how far the leg's end lies from the usual one, in standard deviations."""
    pace: Floats
    speed: Floats
    """m a step."""


class _Leg(NamedTuple):
    end: Callable[[Floats, Floats, Flags], Floats] | None
    """From the object, its goal and the way. Without one, the leg is the demonstrator's careful approach."""
    pause_chance: float
    """Of a stop before it."""
    scatter: float = 0.015
    way_chance: Callable[[Floats, Floats], Floats] | None = None
    """Where the way is chosen anew: from the object and its goal to the chance of the first."""


def _corner(cube: Floats, goal: Floats, across_first: Flags) -> Floats:
    return np.column_stack(
        [np.where(across_first, cube[:, 0], 0.40), cube[:, 1], np.where(across_first, 0.38, 0.22)]
    )


def _by_post(side: int) -> Callable[[Floats, Floats, Flags], Floats]:
    """A point of the lane past the post, on the goal's `side` of it (1) or on the other (-1)."""

    def point(cube: Floats, goal: Floats, behind: Flags) -> Floats:
        lane = POST_X + np.where(behind, 0.11, -0.11)
        return np.column_stack([lane, 0.19 * side * np.sign(goal[:, 1]), np.full(len(goal), 0.14)])

    return point


def _shorter_behind(cube: Floats, goal: Floats) -> Floats:
    """The shorter way round is the likelier."""
    chance: Floats = 1 / (1 + np.exp((POST_X - (cube[:, 0] + goal[:, 0]) / 2) / 0.02))
    return chance


_REACH = (
    _Leg(_corner, 0.8, scatter=0.025, way_chance=lambda cube, goal: np.full(len(cube), 0.5)),
    _Leg(lambda cube, goal, way: cube + _ABOVE, 0.3),
    _Leg(None, 0.8),
)
_CARRY = (
    _Leg(_by_post(-1), 0.8, way_chance=_shorter_behind),
    _Leg(_by_post(1), 0.3),
    _Leg(None, 0.8),
)
_LEGS = {"teleop_stack": _REACH + _CARRY, "teleop_press": _REACH}


class Teleoperator:
    def __init__(self, task: str, rng: np.random.Generator) -> None:
        self._legs = _LEGS[task]
        self._presses = task == "teleop_press"
        self._rng = rng

    def begin(self, landmarks: Floats) -> Intent:
        """At the start of episodes with these `Scene.landmarks`, (N, 2, 3)."""
        count = len(landmarks)
        leg, everyone = np.zeros(count, dtype=np.int64), np.ones(count, dtype=bool)
        blank = Intent(
            leg, self._pauses(leg), everyone, np.zeros((count, 3)), np.ones(count), np.zeros(count)
        )
        return self.reconsider(blank, everyone, landmarks[:, 0], landmarks[:, 1])

    def plan(
        self, states: Floats, landmarks: Floats, intent: Intent, aim: Floats, steps: int
    ) -> tuple[Floats, list[Intent]]:
        """(N, steps, 8) targets from `states`, (N, 8), and the intent after each. `aim` is `Style.aim`."""
        intents = [intent]

        def step(tip: Floats, width: Floats, cube: Floats) -> tuple[Floats, Flags, Flags]:
            now = intents[-1]
            careful, close, held = habit(self._presses, landmarks[:, 1], Style(now.pace, aim))(
                tip, width, cube
            )
            move, arrived = self._head_on(now, tip, cube, landmarks[:, 1], careful, held)
            leg = now.leg + arrived
            pause = np.where(arrived, self._pauses(leg), np.maximum(now.pause - 1, 0))
            after = now._replace(leg=leg, pause=pause, speed=np.linalg.norm(move, axis=-1))
            intents.append(self.reconsider(after, arrived | (now.pause > 0), cube, landmarks[:, 1]))
            return move, close, held

        return play(states, landmarks[:, 0], step, steps), intents[-steps:]

    def reconsider(self, intent: Intent, who: Flags, cube: Floats, goal: Floats) -> Intent:
        """Those in `who` choose their leg's pace, end and way afresh."""
        if not who.any():
            return intent
        count, way = len(who), intent.way
        for index, leg in enumerate(self._legs):
            if leg.way_chance:
                drawn = self._rng.random(count) < leg.way_chance(cube, goal)
                way = np.where(who & (intent.leg == index), drawn, way)
        return intent._replace(
            way=way,
            scatter=np.where(who[:, None], self._rng.normal(size=(count, 3)).clip(-2, 2), intent.scatter),
            pace=np.where(who, self._rng.uniform(*_PACES, count), intent.pace),
        )

    def _head_on(
        self, intent: Intent, tip: Floats, cube: Floats, goal: Floats, careful: Floats, held: Flags
    ) -> tuple[Floats, Flags]:
        """The fingertip's move, (N, 3), and who has come to the end of a leg."""
        move, arrived = careful * ~(held & (intent.leg < len(_REACH)))[:, None], held.copy()
        for index in np.unique(intent.leg):
            leg, on = self._legs[index], intent.leg == index
            if leg.end:
                ahead = (
                    leg.end(cube[on], goal[on], intent.way[on]) + leg.scatter * intent.scatter[on] - tip[on]
                )
                distance = np.linalg.norm(ahead, axis=-1)
                share = intent.pace[on] * np.minimum(0.25, _TRAVEL_SPEED / np.maximum(distance, 1e-9))
                move[on], arrived[on] = ahead * share[:, None], distance < _ARRIVED
        arrived &= (intent.pause == 0) & (intent.leg < len(self._legs) - 1)
        top_speed = np.where(intent.pause > 0, 0, intent.speed + _ACCELERATION)
        speed = np.maximum(np.linalg.norm(move, axis=-1), 1e-9)
        return move * np.minimum(1, top_speed / speed)[:, None], arrived

    def _pauses(self, legs: NDArray[np.int64]) -> NDArray[np.int64]:
        stops = self._rng.random(len(legs)) < np.array([leg.pause_chance for leg in self._legs])[legs]
        steps = CONTROL_RATE * MEDIAN_PAUSE * self._rng.lognormal(0, _PAUSE_SPREAD, len(legs))
        return np.rint(stops * steps).astype(np.int64)
