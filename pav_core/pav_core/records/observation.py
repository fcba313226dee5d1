"""What the policy sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pav_core.records.arm_model import ArmModel
from pav_core.records.arrays import Floats, Image

CAMERAS = ("front", "wrist", "side")
IMAGE_SIZE = 224


@dataclass(frozen=True)
class Observation:
    images: Mapping[str, Image]
    """By camera name; RGB (height, width, 3)."""
    state: Floats
    """(S,). For an arm, the joints in rad, then the gripper from 0 (open) to 1 (closed)."""
    instruction: str
    raw: Any = field(default=None, compare=False, repr=False)
    """As the environment gave it, for a policy that reads it in that form."""
    earlier: tuple["Observation", ...] = field(default=(), compare=False, repr=False)
    """Those of the control steps just before, oldest first, for a policy with a `history`."""
    arm: ArmModel | None = field(default=None, compare=False, repr=False)
    """The kinematics of the arm whose joints `state` holds, for a policy that reads or gives poses."""
