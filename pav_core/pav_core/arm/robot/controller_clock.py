"""The clock on which the trajectory controller plays its messages. Times are in ns.

A driver may scale its own speed, as UR's does with the pendant's slider. Its controller then starts each
message at the present time, and runs through it at `rate` times the real pace. PAV plans on a clock that is
slowed alike. Each message therefore goes on where the controller is, and a slowed arm trails no command.
"""

import math

from pav_core.records.errors import ErrorCode, PavError

PAUSED = 0.01
"""Below this rate the driver has stopped the arm. A UR's slider goes down to 0.02."""


class ControllerClock:
    def __init__(self, topic: str = "") -> None:
        """`topic` tells the rate. Without one, this is the node's own clock."""
        self.topic = topic
        self.rate = 1.0
        self._told_at: int | None = None
        self._lag = 0

    def tell(self, per_cent: float, now: int) -> None:
        """The driver's speed scaling from `now` on."""
        self._lag, self._told_at = self.lag(now), now
        self.rate = min(max(per_cent / 100, 0.0), 1.0) if math.isfinite(per_cent) else 0.0

    def lag(self, now: int) -> int:
        """By how much this clock has fallen behind the node's."""
        if self._told_at is None:
            return 0
        return self._lag + round((1 - self.rate) * (now - self._told_at))

    def time(self, now: int) -> int:
        return now - self.lag(now)

    def when(self, time: int, now: int) -> int:
        """The node's time at which this clock will show `time`, if its rate stays as it is."""
        return now + round((time - self.time(now)) / max(self.rate, PAUSED))

    def silence(self, now: int) -> float:
        """s since the rate was told; 0 where none is expected."""
        if not self.topic:
            return 0.0
        return math.inf if self._told_at is None else (now - self._told_at) / 1e9

    def check(self, now: int, max_age: float) -> None:
        """Raise unless the rate is known, and lets the arm move."""
        if self.silence(now) > max_age:
            raise PavError(
                f"The driver's speed scaling does not come on {self.topic}",
                "Activate its broadcaster, or correct speed_scaling in the robot file",
                ErrorCode.ROBOT_NOT_READY,
            )
        if self.rate < PAUSED:
            raise PavError(
                "The driver has paused the arm: its speed scaling is 0",
                "Clear the robot's stop, and let its program run",
                ErrorCode.ROBOT_NOT_READY,
            )
