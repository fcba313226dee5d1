"""Between the poses that a policy reads and writes, and the arm's joints."""

from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field, field_validator

from pav_core.policies.rotations import Convention, EulerAxes, Form, MatrixPart, Sign
from pav_core.records.arm_model import ArmModel, Point
from pav_core.records.arrays import Floats
from pav_core.records.errors import ErrorCode, UnsafeMotion
from pav_core.records.settings import Settings

Kind = Literal["poses", "offsets", "deltas"]
"""Absolute; each from the observed pose; each from the pose before it."""
_LARGEST = 1e3
_CHECK = "Check the policy's units, and action_space, action_scale and end_effector in its profile"


class EndEffector(Settings):
    """A pose is x, y and z in m in the base frame, then a rotation.

    A profile must state each convention that it depends on, since a wrong one moves the arm wrongly with no
    other sign. The defaults are what stored profiles meant, so that they keep their fingerprints.
    """

    point: Point = Field(
        "fingertips", description="required: whose pose it is, fingertips or flange, as in the robot file"
    )
    rotation: Form = Field(
        "axis_angle", description="required: how a rotation is written; Euler angles come in the order named"
    )
    state_rotation: Form | None = Field(
        None, description="how the state's rotation is written, if not as the actions' is"
    )
    matrix_part: MatrixPart = Field(
        "columns",
        description="required with rotation_6d: the matrix's first two rows (pytorch3d, Diffusion Policy, "
        "UMI, GR00T) or columns (Zhou et al.)",
    )
    euler_axes: EulerAxes = Field(
        "fixed",
        description="required with Euler angles: about fixed axes (ROS's roll, pitch and yaw; SciPy's 'xyz') "
        "or moving ones (SciPy's and pytorch3d's 'XYZ')",
    )
    sign: Sign = Field(
        "x_positive",
        description="required with an axis-angle or quaternion state: which of the quaternions q and -q is "
        "sent. w_positive: angles up to pi, as from SciPy's and LeRobot's as_rotvec. x_positive: no flip "
        "while the hand points down. largest_positive: as from SciPy's from_matrix(...).as_quat()",
    )
    relative_to: Literal["base", "hand"] = Field(
        "base", description="required with offsets and deltas: the axes along which they move and turn"
    )
    rotation_scale: float = Field(1, gt=0, le=10, description="multiplies the angles of offsets and deltas")

    @field_validator("*", mode="before")
    @classmethod
    def _any_spelling(cls, given: Any) -> Any:
        is_word = isinstance(given, str) and given.strip()[:1].isalpha()
        return "_".join(given.lower().replace("-", " ").split()) if is_word else given

    @property
    def width(self) -> int:
        """Of a pose in an action."""
        return 3 + self._convention(self.rotation).width

    def check_stated(self, actions: Kind | None, *, in_state: bool) -> None:
        """Raise a ValueError unless all that such actions, and a pose `in_state`, depend on is stated."""
        state_form = (self.state_rotation or self.rotation) if in_state else ""
        forms = [state_form, self.rotation if actions else ""]
        is_needed = {
            "point": True,
            "rotation": bool(actions) or not self.state_rotation,
            "matrix_part": "rotation_6d" in forms,
            "euler_axes": any(form.startswith("euler") for form in forms),
            "sign": state_form.startswith(("axis_angle", "quaternion")),
            "relative_to": actions in ("offsets", "deltas"),
        }
        if missing := [name for name in is_needed if is_needed[name] and name not in self.model_fields_set]:
            fields = type(self).model_fields
            choices = [f"{name} ({' or '.join(get_args(fields[name].annotation))})" for name in missing]
            stated = self.model_dump(include={*self.model_fields_set, *missing}, exclude_none=True)
            line = ", ".join(f"{name}: {value}" for name, value in stated.items())
            raise ValueError(
                f"a policy's numbers do not show how it writes poses, so end_effector must state "
                f"{', '.join(choices)}. Earlier releases assumed `end_effector: {{{line}}}`: "
                "check that line against the policy's training data, and write it into the profile"
            )

    def pose(self, arm: ArmModel, joints: Floats) -> Floats:
        """(J,) rad -> the pose as the policy's state holds it."""
        pose = arm.chain_to(self.point).pose(joints)
        return np.append(
            pose[:3, 3], self._convention(self.state_rotation or self.rotation).write(pose[:3, :3])
        )

    def joint_targets(
        self, arm: ArmModel, rows: Floats, kind: Kind, joints: Floats, scale: float = 1.0
    ) -> Floats:
        """(H, width) -> (H, J) rad, from the measured `joints`. `scale` multiplies changes of position."""
        if (wrong := np.argwhere(~(np.abs(rows) < _LARGEST))).size:
            step, column = wrong[0]
            raise UnsafeMotion(
                f"The policy's chunk holds {rows[step, column]:.4g} at step {step}, column {column}",
                "Check the policy's weights and normalisation statistics",
            )
        chain, poses = arm.chain_to(self.point), np.tile(np.eye(4), (len(rows), 1, 1))
        convention = self._convention(self.rotation)
        if kind == "poses":
            poses[:, :3, :3], poses[:, :3, 3] = convention.read(rows[:, 3:]), rows[:, :3]
        else:
            poses[:, :3, :3] = convention.read(rows[:, 3:], self.rotation_scale)
            poses[:, :3, 3] = scale * rows[:, :3]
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

    def _convention(self, form: Form) -> Convention:
        return Convention(form, self.euler_axes, self.matrix_part, self.sign)
