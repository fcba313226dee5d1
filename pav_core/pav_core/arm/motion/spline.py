"""From joint targets to motion that stays inside the arm's limits and always ends at rest.

The targets become the control points of a uniform cubic B-spline, one a tick. Such a spline lies in the hull
of its control points, and so do its derivatives in the hulls of their differences. Bounding the differences
therefore bounds position, velocity, acceleration and jerk at every instant. The trajectory controller's
quintic interpolation reproduces a cubic exactly, so the bounds hold for what it sends to the arm.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from pav_core.arm.motion.margins import LIMIT_SHARE, speed_share
from pav_core.arm.robot.description import Robot, SpeedTaper
from pav_core.records.arrays import Floats

BRAKING_TIME = 0.2
"""s: speed is capped so that this much braking sheds it. The spline is at rest two ticks later."""
_MEMORY = 11.0
"""s of past knots: more than any age limit of the joints."""


class Trajectory(NamedTuple):
    """Knots a tick apart, each (knots, J) in rad and s. The first is now, and the last is at rest."""

    period: float
    positions: Floats
    velocities: Floats
    accelerations: Floats


class Pace(NamedTuple):
    """What each joint can do in a tick, (J,) rad."""

    stride: Floats
    change: Floats
    """From one stride to the next."""


class Motion:
    """The arm's reference. Call `follow` or `brake` once a tick."""

    def __init__(self, robot: Robot, start: Floats, period: float, speed_scale: float = 1.0) -> None:
        """At rest at `start`, (J,) rad, with ticks of `period` s and a share of the usual top speed."""
        self._period = period
        self._taper = robot.taper
        self._braking_ticks = max(1, round(BRAKING_TIME / period))
        acceleration = np.minimum(robot.acceleration, robot.jerk * period / 2)
        self._max_change = LIMIT_SHARE * acceleration * period**2
        self._max_stride = speed_scale * np.minimum(
            speed_share(robot) * robot.velocity * period, self._braking_ticks * self._max_change
        )
        self._points = np.tile(np.asarray(start, dtype=np.float64), (3, 1))
        self._knots = deque([self.target], maxlen=round(_MEMORY / period))
        self.is_stuck = False
        """Whether the reference is at rest short of the last target, since a limit allows it no speed."""

    @property
    def pace(self) -> Pace:
        return Pace(self._max_stride, self._max_change)

    @property
    def target(self) -> Floats:
        """(J,) rad: the newest control point."""
        return self._points[-1]

    def position(self, age: float = 0.0) -> Floats:
        """(J,) rad: where the reference is when the running tick ends, or at the knot `age` s before."""
        return self._knots[-min(max(round(age / self._period), 0) + 1, len(self._knots))]

    def follow(self, targets: Floats) -> Trajectory:
        """Head for `targets[0]`, slowly enough to stop within the range of `targets`, (n, J) rad."""
        stride = np.clip(
            targets[0] - self.target,
            -self._stride_to_stop_within(self.target - targets.min(axis=0)),
            self._stride_to_stop_within(targets.max(axis=0) - self.target),
        )
        trajectory = self._advance(self._tapered(stride, self._taper) if self._taper else stride)
        self.is_stuck = bool(np.ptp(trajectory.positions, axis=0).max() < 1e-6 < 1e-3 < np.abs(stride).max())
        return trajectory

    def brake(self) -> Trajectory:
        """Carry on with the stop that the last trajectory ended in."""
        return self._advance(np.zeros_like(self.target))

    def _stride_to_stop_within(self, room: Floats) -> Floats:
        """The largest s with s + (s - c) + (s - 2c) + ... <= room, where c is the largest change a tick."""
        ticks = np.arange(1, self._braking_ticks + 1)[:, None]
        strides = np.maximum(room, 0) / ticks + self._max_change * (ticks - 1) / 2
        return np.minimum(strides.min(axis=0), self._max_stride)

    def _tapered(self, stride: Floats, taper: SpeedTaper) -> Floats:
        """Cut `stride` to the speed allowed n such strides on; a stride shapes the spline for three ticks."""
        ahead, time = max(3, self._braking_ticks), LIMIT_SHARE * self._period
        distance = np.where(stride > 0, taper.ends[1] - self.target, self.target - taper.ends[0])
        # The root of (v + offset)^2 = gain * (distance - n * v * time).
        half = taper.offset + taper.gain * ahead * time / 2
        speed = np.sqrt(half**2 - taper.offset**2 + taper.gain * np.maximum(distance, 0)) - half
        return np.sign(stride) * np.clip(speed * time, 0, np.abs(stride))

    def _advance(self, wanted: Floats) -> Trajectory:
        previous = self._points[2] - self._points[1]
        stride = np.clip(wanted, previous - self._max_change, previous + self._max_change)
        ticks = np.arange(self._braking_ticks + 2)[:, None]
        strides = np.sign(stride) * np.maximum(np.abs(stride) - ticks * self._max_change, 0)
        strides[self._braking_ticks :] = 0
        points = np.concatenate([self._points, self.target + np.cumsum(strides, axis=0)])
        self._points = points[1:4]
        before, at, after = points[:-2], points[1:-1], points[2:]
        positions = (before + 4 * at + after) / 6
        self._knots.append(positions[1])
        return Trajectory(
            period=self._period,
            positions=positions,
            velocities=(after - before) / (2 * self._period),
            accelerations=(after - 2 * at + before) / self._period**2,
        )


def without_backtrack(targets: Floats, observed: Floats, commanded: Floats, *, steps: int = 8) -> Floats:
    """Join a chunk, (H, J) rad, that starts at the observed pose to a command that has already gone further.

    The arm trails its command, so such a chunk would first pull it back. A joint whose targets pass the
    command within `steps` waits there for them instead.
    """
    direction = np.sign(commanded - observed)
    head = targets[:steps]
    behind = np.logical_and.accumulate((head - commanded) * direction < 0, axis=0)
    retreats = (behind & ((head - observed) * direction < -1e-3)).any(axis=0)
    waits = behind & ~behind[-1] & ~retreats
    return np.concatenate([np.where(waits, commanded, head), targets[steps:]])
