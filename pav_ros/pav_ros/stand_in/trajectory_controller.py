"""What ros2_controllers' joint_trajectory_controller makes of the messages on its topic.

It follows the controller with its default parameters, and rejects what Humble or Jazzy rejects.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import perm

import numpy as np
from builtin_interfaces.msg import Duration, Time
from trajectory_msgs.msg import JointTrajectory

from pav_core.records.arrays import Floats

_AT_REST = float(np.finfo(np.float32).eps)


class RejectedTrajectory(Exception):
    """The controller only logs this, and carries on with the trajectory before."""


class TrajectoryController:
    """Times are in s on the clock of the messages' stamps, and joints in the order of `joint_names`."""

    def __init__(self, joint_names: Sequence[str], position: Floats) -> None:
        self._joint_names = list(joint_names)
        self.hold(position)

    def hold(self, position: Floats) -> None:
        """Keep `position`, as on activation."""
        self._times = [-np.inf]
        self._points = [np.array([position], dtype=float)]

    def receive(self, message: JointTrajectory, now: float, position: Floats, velocity: Floats) -> None:
        """Replace the whole trajectory. The way to its first point starts at the measured state."""
        self._validate(message, now)
        start = _seconds(message.header.stamp) or now
        columns = [self._joint_names.index(name) for name in message.joint_names]
        self._times, self._points = [], []
        for point in message.points:
            fields = [point.positions, point.velocities, point.accelerations]
            rows = fields[: 1 + bool(point.velocities) + bool(point.velocities and point.accelerations)]
            derivatives = np.zeros((len(rows), len(columns)))
            derivatives[:, columns] = rows
            self._times.append(start + _seconds(point.time_from_start))
            self._points.append(derivatives)
        if now < self._times[0]:
            self._times.insert(0, now)
            self._points.insert(0, np.stack([position, velocity, np.zeros_like(position)]))

    def sample(self, time: float) -> Floats:
        """(3, joints): the reference's position, velocity and acceleration."""
        after = max(bisect_right(self._times, time), 1)
        if after == len(self._times):
            last = self._points[-1]
            return np.concatenate([last, np.zeros((3 - len(last), last.shape[1]))])
        first, second = self._points[after - 1 : after + 1]
        duration = self._times[after] - self._times[after - 1]
        known = min(len(first), len(second))  # 1 gives a line, 2 a cubic and 3 a quintic.
        scale = duration ** np.arange(3)[:, None]
        ends = np.concatenate([first[:known] * scale[:known], second[:known] * scale[:known]])
        phase = max(time - self._times[after - 1], 0) / duration
        return _monomials(phase, 3, 2 * known) @ _HERMITE[known] @ ends / scale

    def _validate(self, message: JointTrajectory, now: float) -> None:
        names, points = message.joint_names, message.points
        if len(names) != len(self._joint_names):
            raise RejectedTrajectory(f"it names {len(names)} joints, not {len(self._joint_names)}")
        if not points:
            raise RejectedTrajectory("it has no points")
        for name in names:
            if name not in self._joint_names:
                raise RejectedTrajectory(f"{name} is not one of the controller's joints")
        if any(abs(velocity) > _AT_REST for velocity in points[-1].velocities):
            raise RejectedTrajectory("its last point is not at rest")
        start = _seconds(message.header.stamp)
        if start and start + _seconds(points[-1].time_from_start) < now:
            raise RejectedTrajectory("it ends in the past")
        if any(_seconds(b.time_from_start) <= _seconds(a.time_from_start) for a, b in pairwise(points)):
            raise RejectedTrajectory("its times do not strictly increase")
        for index, point in enumerate(points):
            for field in ("positions", "velocities", "accelerations"):
                count = len(getattr(point, field))
                if count != len(names) and (count or field == "positions"):
                    raise RejectedTrajectory(f"point {index} has {count} {field} for {len(names)} joints")
            if point.effort:
                raise RejectedTrajectory(f"point {index} has efforts")


def _seconds(time: Time | Duration) -> float:
    return float(time.sec + time.nanosec * 1e-9)


def _monomials(x: float, derivatives: int, terms: int) -> Floats:
    """(derivatives, terms): row d holds the d-th derivatives of 1, x, x**2, ..."""
    return np.array([[perm(n, d) * x ** max(n - d, 0) for n in range(terms)] for d in range(derivatives)])


# From the first `known` derivatives at 0 and at 1 to the coefficients of the polynomial that has them.
_HERMITE = {
    known: np.linalg.inv(np.concatenate([_monomials(end, known, 2 * known) for end in (0.0, 1.0)]))
    for known in (1, 2, 3)
}
