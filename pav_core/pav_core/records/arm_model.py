"""What a policy's profile needs to know of an arm. `pav_core.arm.robot.description.Robot` provides it."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats

Point = Literal["fingertips", "flange"]


class Kinematics(Protocol):
    """Joints are (..., J) rad, and poses (..., 4, 4) transforms in the base frame."""

    def pose(self, joints: Floats) -> Floats: ...

    def solve(self, poses: Floats, start: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Joints that take the point through the poses from `start`, and which poses they reach."""


class ArmModel(Protocol):
    @property
    def has_hand(self) -> bool:
        """Without one, the last column of a state or an action is 0, and the policy does not see it."""

    @property
    def columns(self) -> list[str]:
        """What a policy gives for each step: the joints by name, then "gripper" if there is a hand."""

    def chain_to(self, point: Point) -> Kinematics: ...
