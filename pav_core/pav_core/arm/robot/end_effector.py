"""Between the poses that a policy reads and writes, and the arm's joints."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from pav_core.records.arrays import Floats
from pav_core.records.errors import ErrorCode, UnsafeMotion
from pav_core.records.settings import Settings

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

Kind = Literal["poses", "offsets", "deltas"]
"""Absolute; each from the observed pose; each from the pose before it."""
_WIDTHS = {"axis_angle": 3, "euler_xyz": 3, "quaternion_xyzw": 4, "quaternion_wxyz": 4, "rotation_6d": 6}
_LARGEST = 1e3
_CHECK = "Check the policy's units, and action_space, action_scale and end_effector in its profile"


class EndEffector(Settings):
    """A pose is x, y and z in m in the base frame, then a rotation."""

    point: Literal["fingertips", "flange"] = Field(
        "fingertips", description="whose pose it is: fingertips (the frame hand_tcp) or flange (link8)"
    )
    rotation: Literal["axis_angle", "euler_xyz", "quaternion_xyzw", "quaternion_wxyz", "rotation_6d"] = Field(
        "axis_angle",
        description="euler_xyz is roll, pitch and yaw about fixed axes; rotation_6d is a matrix's first two "
        "columns; angles are in rad",
    )
    relative_to: Literal["base", "hand"] = Field("base", description="the axes of offsets and deltas")
    rotation_scale: float = Field(1, gt=0, le=10, description="multiplies the angles of offsets and deltas")

    @field_validator("point", "rotation", "relative_to", mode="before")
    @classmethod
    def _any_spelling(cls, given: Any) -> Any:
        return "_".join(given.lower().replace("-", " ").split()) if isinstance(given, str) else given

    @property
    def width(self) -> int:
        return 3 + _WIDTHS[self.rotation]

    def pose(self, joints: Floats) -> Floats:
        """(J,) rad -> (width,). Axes and quaternions have x >= 0, so a hand pointing down flips none."""
        pose = _chain(self.point).pose(joints)
        turn = _rotations().from_matrix(pose[:3, :3])
        x, y, z, w = turn.as_quat() * np.copysign(1, turn.as_quat()[0])
        written = {
            "axis_angle": np.array([x, y, z])
            * 2
            * np.arccos(np.clip(w, -1, 1))
            / max(np.linalg.norm([x, y, z]), 1e-12),
            "quaternion_xyzw": [x, y, z, w],
            "quaternion_wxyz": [w, x, y, z],
            "rotation_6d": pose[:3, :2].T.ravel(),
        }
        return np.append(
            pose[:3, 3], written[self.rotation] if self.rotation in written else turn.as_euler("xyz")
        )

    def joint_targets(self, rows: Floats, kind: Kind, joints: Floats, scale: float = 1.0) -> Floats:
        """(H, width) -> (H, J) rad, from the measured `joints`. `scale` multiplies changes of position."""
        if (wrong := np.argwhere(~(np.abs(rows) < _LARGEST))).size:
            step, column = wrong[0]
            raise UnsafeMotion(
                f"The policy's chunk holds {rows[step, column]:.4g} at step {step}, column {column}",
                "Check the policy's weights and normalisation statistics",
            )
        chain, poses = _chain(self.point), np.tile(np.eye(4), (len(rows), 1, 1))
        if kind == "poses":
            poses[:, :3, :3], poses[:, :3, 3] = self._read(rows[:, 3:], 1), rows[:, :3]
        else:
            poses[:, :3, :3], poses[:, :3, 3] = (
                self._read(rows[:, 3:], self.rotation_scale),
                scale * rows[:, :3],
            )
            origin = chain.pose(joints)
            for step, change in enumerate(poses):
                poses[step] = self._moved(poses[step - 1] if step and kind == "deltas" else origin, change)
        path, reached = chain.solve(poses, joints)
        if not reached.all():
            step = reached.argmin()
            place = ", ".join(f"{value:.3f}" for value in poses[step, :3, 3])
            raise UnsafeMotion(
                f"The arm cannot reach the pose at step {step} of the policy's chunk, at ({place}) m",
                _CHECK,
                ErrorCode.UNREACHABLE_POSE,
            )
        return path

    def _moved(self, pose: Floats, change: Floats) -> Floats:
        if self.relative_to == "hand":
            return pose @ change
        moved = change.copy()
        moved[:3, :3], moved[:3, 3] = change[:3, :3] @ pose[:3, :3], pose[:3, 3] + change[:3, 3]
        return moved

    def _read(self, columns: Floats, scale: float) -> Floats:
        """(H, 3, 3)."""
        rotations = _rotations()
        if self.rotation == "axis_angle":
            return np.asarray(rotations.from_rotvec(scale * columns).as_matrix())
        if self.rotation == "euler_xyz":
            return np.asarray(rotations.from_euler("xyz", scale * columns).as_matrix())
        if self.rotation == "rotation_6d":
            x = self._unit(columns[:, :3])
            z = self._unit(np.cross(x, columns[:, 3:]))
            turns = rotations.from_matrix(np.stack([x, np.cross(z, x), z], axis=2))
        else:
            turns = rotations.from_quat(
                np.roll(self._unit(columns), -(self.rotation == "quaternion_wxyz"), axis=1)
            )
        return np.asarray(rotations.from_rotvec(scale * turns.as_rotvec()).as_matrix())

    def _unit(self, vectors: Floats) -> Floats:
        """A policy's are only nearly of length 1. One that is far off was meant as something else."""
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        for step in np.flatnonzero(np.abs(lengths - 1) > 0.5):
            raise UnsafeMotion(
                f"The policy's rotation at step {step} is no {self.rotation}: "
                f"it has length {lengths[step, 0]:.2f}, not 1",
                _CHECK,
            )
        return np.asarray(vectors / lengths)


def _chain(point: Any) -> Any:
    from pav_core.arm.robot.franka import PANDA

    return PANDA.chain_to(point)


def _rotations() -> "type[Rotation]":
    from scipy.spatial.transform import Rotation  # Slow to import, and most policies give joints.

    return Rotation  # type: ignore[no-any-return]
