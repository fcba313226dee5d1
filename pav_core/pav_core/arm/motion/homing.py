"""A slow return to the home pose, through the same limits as an episode's motion. Times are in ns."""

import numpy as np

from pav_core.arm.motion.prefix import Prefix
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.spline import Motion
from pav_core.arm.motion.stream import Arm, TargetStream
from pav_core.arm.robot.sensors import Sensors
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.errors import ErrorCode, UnsafeMotion

HOMING_SPEED = 0.5
"""rad/s, of the joint that has furthest to go."""
HOME_TOLERANCE = 0.05
"""rad."""
_RELEASE_TIME = 1.0
"""s that a closed gripper gets at the least to let go, so that nothing is dragged along."""
RELEASE_DEADLINE = 5.0
"""s for the hand to be measured open."""
OPEN_HAND = 0.05
"""Above this gripper state, the hand may hold something."""
_SETTLING_TIME = 0.6


class Homing:
    def __init__(
        self, home: Floats, safety: Safety, sensors: Sensors, arm: Arm, now: int, rate: float = CONTROL_RATE
    ) -> None:
        """Plan the line to `home`, (J,) rad, and open the gripper."""
        state = sensors.state(now)
        start = state[:-1]
        self.distance = float(np.abs(home - start).max())
        """rad that the furthest joint has left to go."""
        # Half a cosine starts and ends gently; its top speed is pi / 2 times its mean.
        seconds = np.pi / 2 * self.distance / (HOMING_SPEED * safety.speed_scale)
        phases = np.linspace(0, np.pi, int(seconds * rate) + 2)
        waits = round(_RELEASE_TIME * rate) if state[-1] > OPEN_HAND else 0, round(_SETTLING_TIME * rate)
        line = start + (1 - np.cos(phases))[:, None] / 2 * (home - start)
        safety.check_workspace(line, start)
        self._motion = Motion(safety.robot, start, 1 / rate, safety.speed_scale)
        with_open_hand = np.pad(line, ((0, 0), (0, 1)))
        paced = Prefix(
            with_open_hand,
            start,
            1,
            self._motion.pace,
            (0, 0),
            lambda path: safety.least_seconds(path) * rate,
        )
        self._path = np.pad(paced.targets, (waits, (0, 0)), mode="edge")
        self._start, self._home = start, home
        self._release_ticks = waits[0]
        self._is_under_way = False
        self._deadline = sensors.clock.time(now) + round(RELEASE_DEADLINE * 1e9)
        self._safety = safety
        self._sensors = sensors
        self._arm = arm
        self._stream = TargetStream(1 / rate, now, sensors.clock)
        arm.grip(0.0)

    @property
    def is_over(self) -> bool:
        return len(self._path) == 0

    def poll(self, now: int) -> None:
        """Notice a fault between ticks."""
        self._stream.check_clock(now)
        self._sensors.state(now)

    def tick(self, now: int, *, wait: bool = False) -> None:
        """Call once a control period. With `wait` nothing is sent, so the arm brakes and keeps its place."""
        state = self._sensors.state(now)
        measured, passed = state[:-1], self._stream.advance(now)
        for _ in range(passed if wait else passed - 1):
            self._motion.brake()
        if wait or not passed:
            return
        self._safety.check_tracking(measured, self._motion.position())
        self._safety.check_measured_workspace(measured, self._start)
        self._release_ticks -= 1
        if self._release_ticks < 0 and not self._has_let_go(state[-1], now):
            return
        self._arm.move(self._stream.stamp(self._motion.follow(self._path)))
        self._path = self._path[1:]
        self.distance = float(np.abs(self._home - self._safety.robot.nearest(measured, self._home)).max())
        if self.is_over and self.distance > HOME_TOLERANCE:
            raise UnsafeMotion(
                f"The arm stopped {self.distance:.2f} rad short of the home pose",
                "Check that it is free to move and its controller is active",
                ErrorCode.ARM_NOT_FOLLOWING,
            )

    def _has_let_go(self, closure: float, now: int) -> bool:
        if closure > OPEN_HAND and (self._is_under_way or self._sensors.clock.time(now) > self._deadline):
            hand = self._safety.robot.hand
            if self._is_under_way:
                raise UnsafeMotion(
                    f"The hand closed on the way home, and may hold something: {hand.describe(closure)}",
                    "Free the fingers, and see that nothing else commands the hand",
                    ErrorCode.HAND_STUCK,
                )
            raise UnsafeMotion(
                f"The hand did not open in {RELEASE_DEADLINE:g} s: {hand.describe(closure)}",
                f"{hand.restated(closure)}. Otherwise free the fingers and home the gripper",
                ErrorCode.HAND_STUCK,
            )
        self._is_under_way = closure <= OPEN_HAND
        return self._is_under_way
