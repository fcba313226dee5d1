"""What PAV needs to know of an arm."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pav_core.arm.robot.chain import Chain
from pav_core.arm.robot.kinematics import TO_FINGERTIPS
from pav_core.records.arrays import Floats


class SpeedTaper(NamedTuple):
    """Towards an end at distance d, a joint's speed is limited to sqrt(gain * d) - offset. Each is (J,)."""

    ends: tuple[Floats, Floats]
    """Lower and upper, in rad; they lie just outside the position limits."""
    gain: Floats
    offset: Floats


@dataclass(frozen=True, eq=False)
class Robot:
    """An arm of J joints, with a hand. Limits are (J,), in rad and s."""

    name: str
    lower: Floats
    upper: Floats
    velocity: Floats
    acceleration: Floats
    jerk: Floats
    taper: SpeedTaper | None = None
    chain: Chain = TO_FINGERTIPS
    """To the point between the fingertips."""
    gripper_width: float = 0.08
    """m, fully open."""
    joint_prefix: str = ""
    """What the driver's joint names start with, if not with `name`."""
    models: tuple[str, ...] = ()
    """The names of the arms that could be mistaken for this one, and its own."""

    def named(self, joint_prefix: str) -> "Robot":
        """The same arm under a driver's prefix, such as `fr3v2`. An empty one changes nothing."""
        return replace(self, joint_prefix=joint_prefix.rstrip("_")) if joint_prefix else self

    def model_of(self, joint_prefix: str) -> str:
        """The model that a driver's prefix speaks of; this one, if it speaks of none."""
        return next((model for model in self.models if model in joint_prefix), self.name)

    @property
    def joints(self) -> int:
        return len(self.lower)

    @property
    def prefix(self) -> str:
        return self.joint_prefix or self.name

    @property
    def joint_names(self) -> list[str]:
        return [f"{self.prefix}_joint{index}" for index in range(1, self.joints + 1)]

    @property
    def finger_joint(self) -> str:
        return f"{self.prefix}_finger_joint1"
