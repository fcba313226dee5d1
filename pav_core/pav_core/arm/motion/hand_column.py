"""A hand that is one more joint of the arm's trajectory controller.

That controller takes only messages that name all its joints, so each of the arm's messages gets a column
for the hand. Times are in ns, on the controller's clock.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from pav_core.arm.motion.spline import Trajectory
from pav_core.arm.motion.stream import DELIVERY, Stamped
from pav_core.arm.robot.robot_file import Hand
from pav_core.records.arrays import Floats

_UNMOVED = 0.05
"""The share of its stroke within which a hand counts as where it was left."""
_REMEMBERED = 4
"""Strokes: a message reaches no further into the past."""


class _Stroke(NamedTuple):
    start: int
    origin: float
    target: float


class HandColumn:
    def __init__(self, hand: Hand) -> None:
        self._hand = hand
        self._strokes: deque[_Stroke] = deque(maxlen=_REMEMBERED)
        self._wish: float | None = None
        self._left_at = np.nan

    def begin(self, measured: float) -> None:
        """At a goal's start: hold the joint where it is `measured`, or keep a grip that still holds."""
        hand = self._hand
        is_unmoved = abs(measured - self._left_at) < _UNMOVED * abs(hand.open - hand.closed)
        grips = is_unmoved and self._strokes[-1].target == hand.closed
        held = hand.closed if grips else measured
        self._strokes, self._wish = deque([_Stroke(0, held, held)], _REMEMBERED), None

    def wish(self, closed: float) -> bool:
        """0 is open and 1 closed. Returns whether that is news."""
        self._wish = self._hand.closed if closed > 0.5 else self._hand.open
        return self._wish != self._strokes[-1].target

    def extend(self, stamped: Stamped, measured: float, now: int) -> Stamped:
        """The arm's message with the hand as its last column. It lasts until the hand too is at rest."""
        self._left_at = measured
        period, *knots = stamped.trajectory
        tick = round(period * 1e9)
        if self._wish not in (None, self._strokes[-1].target):
            start = stamped.start - (stamped.start - now - DELIVERY) // tick * tick
            self._strokes.append(_Stroke(start, float(self._sample(start)[0]), self._wish))
        end = max(stamped.end, self._strokes[-1].start + round(self._hand.seconds * 1e9) + tick - 1)
        hand = np.array([self._sample(time) for time in range(stamped.start, end + 1, tick)])
        rows = np.minimum(np.arange(len(hand)), len(knots[0]) - 1)
        columns = (np.column_stack([arm[rows], own]) for arm, own in zip(knots, hand.T, strict=True))
        return Stamped(stamped.start, Trajectory(period, *columns))

    def _sample(self, time: int) -> Floats:
        """Position, velocity and acceleration. A stroke follows the smooth step 10 s³ - 15 s⁴ + 6 s⁵."""
        stroke = next((one for one in reversed(self._strokes) if one.start <= time), self._strokes[0])
        seconds, way = self._hand.seconds, stroke.target - stroke.origin
        s = min(max((time - stroke.start) / 1e9 / seconds, 0.0), 1.0)
        return np.array(
            [
                stroke.origin + way * s**3 * (10 - 15 * s + 6 * s**2),
                way * 30 * s**2 * (1 - s) ** 2 / seconds,
                way * 60 * s * (1 - s) * (1 - 2 * s) / seconds**2,
            ]
        )
