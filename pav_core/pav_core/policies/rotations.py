"""The ways in which policies write a rotation. The numbers alone do not show which way is meant."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.errors import UnsafeMotion

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

Form = Literal["axis_angle", "euler_xyz", "euler_zyx", "quaternion_xyzw", "quaternion_wxyz", "rotation_6d"]
EulerAxes = Literal["fixed", "moving"]
MatrixPart = Literal["columns", "rows"]
Sign = Literal["x_positive", "w_positive", "largest_positive"]


@dataclass(frozen=True)
class Convention:
    """Each field is described in `end_effector.EndEffector`. Angles are in rad."""

    form: Form
    euler_axes: EulerAxes
    matrix_part: MatrixPart
    sign: Sign

    @property
    def width(self) -> int:
        return {"quaternion_xyzw": 4, "quaternion_wxyz": 4, "rotation_6d": 6}.get(self.form, 3)

    def write(self, matrix: Floats) -> Floats:
        """(3, 3) -> (width,)."""
        if self.form == "rotation_6d":
            return (matrix if self.matrix_part == "rows" else matrix.T)[:2].ravel()
        turn = _rotations().from_matrix(matrix)
        if self.form.startswith("euler"):
            return np.asarray(turn.as_euler(self._euler_sequence))
        # q and -q are the same rotation, and a policy knows only the one that its training data held.
        quaternion = np.asarray(turn.as_quat())
        positive = {"x_positive": 0, "w_positive": 3, "largest_positive": np.abs(quaternion).argmax()}
        quaternion = quaternion * np.copysign(1, quaternion[positive[self.sign]])
        if self.form == "axis_angle":
            length = np.linalg.norm(quaternion[:3])
            return np.asarray(quaternion[:3] * 2 * np.arctan2(length, quaternion[3]) / max(length, 1e-12))
        return np.roll(quaternion, int(self.form == "quaternion_wxyz"))

    def read(self, rows: Floats, scale: float = 1.0) -> Floats:
        """(H, width) -> (H, 3, 3). `scale` multiplies the angles."""
        rotations = _rotations()
        if self.form == "axis_angle":
            return np.asarray(rotations.from_rotvec(scale * rows).as_matrix())
        if self.form.startswith("euler"):
            return np.asarray(rotations.from_euler(self._euler_sequence, scale * rows).as_matrix())
        if self.form == "rotation_6d":  # Gram-Schmidt, as in Zhou et al., arXiv 1812.07035.
            first = self._unit(rows[:, :3])
            third = self._unit(np.cross(first, rows[:, 3:]))
            axis = 1 if self.matrix_part == "rows" else 2
            turns = rotations.from_matrix(np.stack([first, np.cross(third, first), third], axis=axis))
        else:
            turns = rotations.from_quat(np.roll(self._unit(rows), -(self.form == "quaternion_wxyz"), axis=1))
        return np.asarray(rotations.from_rotvec(scale * turns.as_rotvec()).as_matrix())

    @property
    def _euler_sequence(self) -> str:
        """SciPy writes fixed axes in lower case, and moving ones in upper case."""
        order = self.form.removeprefix("euler_")
        return order if self.euler_axes == "fixed" else order.upper()

    def _unit(self, vectors: Floats) -> Floats:
        """A policy's vectors are only nearly of length 1. One that is far off was meant as something else."""
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        for step in np.flatnonzero(np.abs(lengths - 1) > 0.5):
            raise UnsafeMotion(
                f"The policy's rotation at step {step} is no {self.form}: "
                f"it has length {lengths[step, 0]:.2f}, not 1",
                "Check the policy's units, and end_effector in its profile",
            )
        return np.asarray(vectors / lengths)


def _rotations() -> "type[Rotation]":
    from scipy.spatial.transform import Rotation  # Slow to import, and most policies give joints.

    return Rotation  # type: ignore[no-any-return]
