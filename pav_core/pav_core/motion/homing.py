"""A slow return to the home pose, through the same limits as an episode's motion. Times are in ns."""

import numpy as np

from pav_core.motion.safety import Safety
from pav_core.motion.spline import Motion
from pav_core.motion.stream import Arm, TargetStream
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.errors import UnsafeMotion
from pav_core.robot.franka import ARM_JOINTS
from pav_core.robot.sensors import Sensors

HOMING_SPEED = 0.5
"""rad/s, of the joint that has furthest to go."""
HOME_TOLERANCE = 0.05
"""rad."""
_RELEASE_TIME = 1.0
"""s for a closed gripper to let go, so that nothing is dragged along."""
_OPEN = 0.05
"""Above this gripper state, the hand may hold something."""
_SETTLING_TIME = 0.6


class Homing:
    def __init__(
        self, home: Floats, safety: Safety, sensors: Sensors, arm: Arm, now: int, rate: float = CONTROL_RATE
    ) -> None:
        """Plan the line to `home`, (7,) rad, and open the gripper."""
        state = sensors.state(now)
        start = state[:ARM_JOINTS]
        self.distance = float(np.abs(home - start).max())
        """rad that the furthest joint has left to go."""
        # Half a cosine starts and ends gently; its top speed is pi / 2 times its mean.
        seconds = np.pi / 2 * self.distance / (HOMING_SPEED * safety.speed_scale)
        phases = np.linspace(0, np.pi, int(seconds * rate) + 2)
        waits = round(_RELEASE_TIME * rate) if state[ARM_JOINTS] > _OPEN else 0, round(_SETTLING_TIME * rate)
        shares = np.pad((1 - np.cos(phases)) / 2, waits, mode="edge")
        self._path = start + shares[:, None] * (home - start)
        safety.limits.workspace.check(self._path, start)
        self._home = home
        self._safety = safety
        self._sensors = sensors
        self._arm = arm
        self._motion = Motion(safety.robot, start, 1 / rate, safety.speed_scale)
        self._stream = TargetStream(1 / rate, now)
        arm.grip(0.0)

    @property
    def is_over(self) -> bool:
        return len(self._path) == 0

    def poll(self, now: int) -> None:
        """Notice a fault between ticks."""
        self._stream.check_clock(now)
        self._sensors.state(now)

    def tick(self, now: int) -> None:
        """Call once a control period."""
        measured = self._sensors.state(now)[:ARM_JOINTS]
        if not (passed := self._stream.advance(now)):
            return
        for _ in range(passed - 1):
            self._motion.brake()
        self._safety.check_tracking(measured, self._motion.position())
        self._arm.move(self._stream.stamp(self._motion.follow(self._path)))
        self._path = self._path[1:]
        self.distance = float(np.abs(self._home - measured).max())
        if self.is_over and self.distance > HOME_TOLERANCE:
            raise UnsafeMotion(
                f"The arm stopped {self.distance:.2f} rad short of the home pose",
                "Check that it is free to move and its controller is active",
            )
