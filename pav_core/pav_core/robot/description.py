"""What PAV needs to know of an arm."""

from dataclasses import dataclass
from typing import NamedTuple

from pav_core.records.arrays import Floats


class SpeedTaper(NamedTuple):
    """Towards an end at distance d, a joint's speed is limited to sqrt(gain * d) - offset. Each is (7,)."""

    ends: tuple[Floats, Floats]
    """Lower and upper, in rad; they lie just outside the position limits."""
    gain: Floats
    offset: Floats


@dataclass(frozen=True, eq=False)
class Robot:
    """Limits are (7,), in rad and s."""

    name: str
    lower: Floats
    upper: Floats
    velocity: Floats
    acceleration: Floats
    jerk: Floats
    taper: SpeedTaper | None = None

    @property
    def joint_names(self) -> list[str]:
        return [f"{self.name}_joint{index}" for index in range(1, len(self.lower) + 1)]

    @property
    def finger_joint(self) -> str:
        return f"{self.name}_finger_joint1"
