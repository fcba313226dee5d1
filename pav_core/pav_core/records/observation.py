"""What the policy sees."""

from collections.abc import Mapping
from dataclasses import dataclass

from pav_core.records.arrays import Floats, Image

CAMERAS = ("front", "wrist", "side")
IMAGE_SIZE = 224


@dataclass(frozen=True)
class Observation:
    images: Mapping[str, Image]
    """By camera name; RGB (224, 224, 3), after the padded resize."""
    state: Floats
    """(8,): seven joints in rad, then the gripper from 0 (open) to 1 (closed)."""
    instruction: str
