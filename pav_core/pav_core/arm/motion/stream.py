"""Trajectories for a controller that runs on its own clock, and whose messages replace each other.

The knots lie on a fixed grid of times. Each message is sent a little before its new part begins, and repeats
the knots of the last one up to there. The controller therefore follows one spline, whenever within that
lead the message arrives. Times are in ns. `now` is on the node's clock, and the grid on the controller's,
which is slower while the driver scales its speed.
"""

from typing import NamedTuple, Protocol

import numpy as np

from pav_core.arm.motion.spline import Trajectory
from pav_core.arm.robot.controller_clock import ControllerClock
from pav_core.records.errors import ErrorCode, PavError

LEAD = 45_000_000
"""From a tick to the start of the motion that it decides."""
DELIVERY = 10_000_000
"""A tick with less than this left of its lead is given up: the controller may already be braking."""
_PAST = 45_000_000
"""The first knot is at least this old, so that a controller whose clock is a little behind has passed it."""
_CLOCK_NOISE = 10_000_000
LONGEST_GAP = 3 * 10**9
"""Between two ticks. After a longer stop, as by Ctrl-Z, nobody expects the arm to go on."""


class Stamped(NamedTuple):
    start: int
    """When the first knot is, or was, due."""
    trajectory: Trajectory

    @property
    def end(self) -> int:
        """When the arm is at rest, if no other message follows."""
        return self.start + (len(self.trajectory.positions) - 1) * round(self.trajectory.period * 1e9)


class TargetStream:
    def __init__(self, period: float, now: int, clock: ControllerClock | None = None) -> None:
        """Tick 0 is due now, and the others `period` (s) apart."""
        self._clock = clock or ControllerClock()
        self._period = round(period * 1e9)
        self._origin = self._time = self._clock.time(now)
        self._now, self._first_lag = now, self._clock.lag(now)
        self._tick = -1
        self._last: tuple[int, Trajectory] | None = None

    @property
    def motion_start(self) -> int:
        """When the motion begins that the present tick decides."""
        return self._origin + LEAD + self._tick * self._period

    def check_clock(self, now: int) -> None:
        if now < self._now - _CLOCK_NOISE:
            raise PavError(
                f"The clock jumped back by {(self._now - now) / 1e9:.2f} s",
                "Let the clocks synchronise, or the simulator start, before a goal",
                ErrorCode.CLOCK_FAULT,
            )
        if now > self._now + LONGEST_GAP:
            raise PavError(
                f"The executor was held up, or its clock jumped ahead, by {(now - self._now) / 1e9:.1f} s",
                "Check the computer's load and clock, and send a new goal",
                ErrorCode.CLOCK_FAULT,
            )

    def advance(self, now: int) -> int:
        """Move on to the tick that is due. Returns the ticks passed: 0 if early, 1 if none was missed."""
        self.check_clock(now)
        self._now, self._time = now, self._clock.time(now)
        earliest = -((self._origin + LEAD - DELIVERY - self._time) // self._period)
        # Once the clocks have parted, calls fall anywhere on the grid. The last one before a tick takes it.
        has_parted = self._clock.lag(now) - self._first_lag > DELIVERY
        early = round(self._clock.rate * self._period) if has_parted else self._period // 2
        is_due = self._time >= self._origin + (self._tick + 1) * self._period - early
        passed = max(earliest - self._tick, int(is_due))
        self._tick += passed
        return passed

    def stamp(self, trajectory: Trajectory) -> Stamped:
        """The message for the present tick's trajectory."""
        first = (self._time - _PAST - self._origin - LEAD) // self._period
        last_first, last = self._last or (self._tick, trajectory)
        # Before a message's first knot and after its last, the arm is at rest.
        repeated = np.clip(np.arange(first, self._tick) - last_first, 0, len(last.positions) - 1)
        knots = (np.vstack([old[repeated], new]) for old, new in zip(last[1:], trajectory[1:], strict=True))
        self._last = first, Trajectory(trajectory.period, *knots)
        return Stamped(self._origin + LEAD + first * self._period, self._last[1])


class Arm(Protocol):
    def move(self, stamped: Stamped) -> None: ...

    def grip(self, closed: float) -> None: ...
