"""Whether a robot's readings, heard for a few seconds, will do for episodes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, failed, passed, warning

_RATE_TOLERANCE = 0.8
_RANGE_TOLERANCE = 0.05
"""rad."""
_BLANK_SPREAD = 2.0
"""Levels of 255: a picture whose standard deviation is below this shows nothing."""


class Arrivals:
    """When each camera's or joint's readings came, and how old they were by then. Times are in ns."""

    def __init__(self) -> None:
        self._first_seen: dict[str, dict[int, int]] = defaultdict(dict)
        """By name, then by stamp."""

    def __contains__(self, name: str) -> bool:
        return bool(self._first_seen.get(name))

    def note(self, name: str, stamp: int, now: int) -> None:
        self._first_seen[name].setdefault(stamp or now, now)

    def rate(self, name: str) -> float:
        """Hz."""
        times = list(self._first_seen[name].values())
        return (len(times) - 1) * 1e9 / max(times[-1] - times[0], 1)

    def check_rate(self, name: str, max_age: float, control_rate: float) -> Iterator[Finding]:
        gap = np.diff(list(self._first_seen[name].values())).max(initial=0) / 1e9
        remedy = "Raise the driver's rate; if it is high already, messages are being lost: see the DDS check"
        if gap > max_age:
            yield warning(f"Nothing came for {gap:.2f} s, and the arm stops after {max_age} s", remedy)
        elif self.rate(name) < _RATE_TOLERANCE * control_rate:
            yield warning(f"That is slower than the control rate, {control_rate:g} Hz", remedy)

    def check_delays(self, max_ages: Mapping[str, float], clock: str, remedy: str) -> Finding:
        """Of the name whose median delay comes nearest to its age limit, in s."""
        delays = {
            name: float(np.median([came - stamp for stamp, came in self._first_seen[name].items()])) / 1e9
            for name in max_ages
            if name in self
        }
        if not delays:
            raise PavError("No message came whose stamp could be checked", "Mend the topics first")
        name = max(delays, key=lambda name: abs(delays[name]) / max_ages[name])
        delay, limit = delays[name], max_ages[name]
        text = f"stamps of {name} are {abs(delay) * 1e3:.0f} ms {'old' if delay > 0 else 'ahead'} on arrival"
        if abs(delay) <= limit / 2:
            return passed(f"{clock} time; at worst, {text}")
        report = failed if abs(delay) > limit else warning
        return report(f"The {text}, and the arm stops at {limit * 1e3:.0f} ms", remedy)


def check_range(robot: Robot, joints: Floats) -> None:
    """Refuse measured joints, in rad, that this robot cannot have."""
    outside = (joints < robot.lower - _RANGE_TOLERANCE) | (joints > robot.upper + _RANGE_TOLERANCE)
    for joint in np.flatnonzero(outside):
        raise PavError(
            f"{robot.joint_names[joint]} reads {joints[joint]:.2f}, outside the {robot.name}'s "
            f"range of {robot.lower[joint]} to {robot.upper[joint]} rad",
            "Check `robot`, and that the driver publishes radians",
        )


def check_picture(pixels: Image) -> Iterator[Finding]:
    if pixels.std(axis=(0, 1)).max() < _BLANK_SPREAD:
        yield warning("The picture is of one colour", "Check the lens cap, the light and the exposure")
