"""Checks that refuse a chunk, or stop an episode, before harm is done."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pav_core.arm.motion.workspace import Workspace
from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats
from pav_core.records.errors import ErrorCode, UnsafeMotion
from pav_core.records.limits import MAX_CHUNK_LENGTH
from pav_core.records.settings import Settings

GRIPPER_RANGE = (-0.5, 1.5)
"""Wide enough for a sampler's noise around 0 and 1; too narrow for -1 to 1, per cent or millimetres."""
_SCALING = "Check the policy's scaling, units and action space"


class SafetyLimits(Settings):
    max_start_distance: float = Field(
        default=0.35,
        gt=0,
        le=1,
        description="rad: how far a chunk's first target may lie from the measured pose",
    )
    max_target_step: float = Field(
        default=0.35, gt=0, le=1, description="rad: the largest step between two targets of a chunk"
    )
    max_limit_excess: float = Field(
        default=0.05,
        ge=0,
        le=0.2,
        description="rad: a target this far past a joint limit is held at the limit",
    )
    max_tracking_error: float = Field(
        default=0.35, gt=0, le=1, description="rad: how far the measured pose may lie from the commanded one"
    )
    max_unanswered_motion: float = Field(
        default=0.015,
        gt=0,
        le=1,
        description="rad: how far the command may move while no measured joint moves at all",
    )
    workspace: Workspace = Field(default=Workspace(), description="The box that the fingertips must stay in")


class Safety:
    def __init__(
        self,
        robot: Robot,
        limits: SafetyLimits | None = None,
        *,
        speed_scale: float = 1.0,
        dry_run: bool = False,
    ) -> None:
        """`speed_scale` in (0, 1] slows all motion. In a `dry_run` no command reaches the arm."""
        self.robot = robot
        self.limits = limits or SafetyLimits()
        self.speed_scale = speed_scale
        self.dry_run = dry_run

    def check_chunk(self, actions: Floats, state: Floats) -> None:
        """Refuse a chunk, (H, J + 1), that is plainly wrong for the measured `state`, (J + 1,)."""
        joints = self.robot.joints
        if actions.shape[1:] != (joints + 1,) or not 0 < len(actions) <= MAX_CHUNK_LENGTH:
            raise UnsafeMotion(
                f"The policy's chunk has shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, {joints + 1})",
                f"Use a policy that gives {joints} joints and the gripper, or a profile for its actions",
            )
        if place := _first(~np.isfinite(actions)):
            raise UnsafeMotion(
                self._name(actions, place), "Check the policy's weights and normalisation statistics"
            )
        self._check_range(actions)
        self._check_steps(actions[:, :-1], state[:-1])
        self.check_workspace(actions[:, :-1], state[:-1])

    def check_workspace(self, path: Floats, start: Floats) -> None:
        self.limits.workspace.check(path, start, self.robot.chain)

    def check_tracking(self, measured: Floats, commanded: Floats) -> None:
        """Stop when the arm, (J,) rad, does not follow."""
        error = np.abs(measured - commanded)
        if not self.dry_run and not (error <= self.limits.max_tracking_error).all():
            joint = int(np.argmax(error))
            raise UnsafeMotion(
                f"{self.robot.joint_names[joint]} is {error[joint]:.2f} rad from its command "
                f"(at most {self.limits.max_tracking_error})",
                "Check that the arm is free to move and its controller is active",
                ErrorCode.ARM_NOT_FOLLOWING,
            )

    def inside_limits(self, targets: Floats) -> Floats:
        """(n, J) rad, with the slight excess that `check_chunk` lets through removed."""
        return np.clip(targets, self.robot.lower, self.robot.upper)

    def _check_range(self, actions: Floats) -> None:
        lower = np.append(self.robot.lower, GRIPPER_RANGE[0])
        upper = np.append(self.robot.upper, GRIPPER_RANGE[1])
        excess = np.append(np.full(self.robot.joints, self.limits.max_limit_excess), 0)
        if place := _first((actions < lower - excess) | (actions > upper + excess)):
            column = place[1]
            allowed = f"{lower[column]} to {upper[column]} rad" if column < self.robot.joints else "0 to 1"
            raise UnsafeMotion(f"{self._name(actions, place)}, outside the range {allowed}", _SCALING)

    def _check_steps(self, targets: Floats, measured: Floats) -> None:
        steps = np.abs(np.diff(targets, axis=0, prepend=measured[None]))
        allowed = np.full((len(steps), 1), self.limits.max_target_step)
        allowed[0] = self.limits.max_start_distance
        if place := _first(steps > allowed):
            origin = "the target before it" if place[0] else "the measured pose"
            raise UnsafeMotion(
                f"{self._name(targets, place)}, {steps[place]:.2f} rad from {origin} "
                f"(at most {allowed[place[0], 0]})",
                _SCALING,
            )

    def _name(self, actions: Floats, place: tuple[int, int]) -> str:
        step, column = place
        name = [*self.robot.joint_names, "gripper"][column]
        return f"The policy's chunk holds {actions[place]:.4g} at step {step}, column {column} ({name})"


def _first(wrong: NDArray[np.bool_]) -> tuple[int, int] | None:
    """The first step and column that are set."""
    return divmod(int(wrong.argmax()), wrong.shape[1]) if wrong.any() else None
