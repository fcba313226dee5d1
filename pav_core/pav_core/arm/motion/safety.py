"""Checks that shorten or refuse a chunk, or stop an episode, before harm is done."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pav_core.arm.motion import margins
from pav_core.arm.motion.prefix import CELLS, in_cells
from pav_core.arm.motion.workspace import Workspace
from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats
from pav_core.records.errors import ErrorCode, UnsafeMotion
from pav_core.records.limits import MAX_CHUNK_LENGTH
from pav_core.records.settings import Settings

GRIPPER_RANGE = (-0.5, 1.5)
"""Wide enough for a sampler's noise around 0 and 1; too narrow for -1 to 1, per cent or millimetres."""
_MEASURED_SLACK = 0.002
"""m by which the measured fingertips may lie outside the workspace, for noise and friction."""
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
        description="rad: a target up to this far past a joint limit is held just inside it",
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
    max_clock_offset: float = Field(
        default=0.04,
        gt=0,
        le=10,
        description="s: how old joint states may be on arrival, or twice how far ahead. Beyond that, the "
        "driver's clock or link would make the command jump",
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

    def check_chunk(self, actions: Floats, state: Floats, block: int = MAX_CHUNK_LENGTH) -> int:
        """How many first actions of a chunk, (H, J + 1), are safe from the measured `state`, (J + 1,).

        An action is unsafe if it passes a joint limit or leaves the workspace. Raises if one of the first
        `block` does, or if the chunk is plainly wrong anywhere: its shape, a NaN, a leap, a gripper value.
        """
        joints = self.robot.joints
        if actions.shape[1:] != (joints + 1,) or not 0 < len(actions) <= MAX_CHUNK_LENGTH:
            raise UnsafeMotion(
                f"The policy's chunk has shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, {joints + 1})",
                f"Use a policy that gives {', '.join(self.robot.columns)}, or a profile for its actions",
            )
        if place := _first(~np.isfinite(actions)):
            raise UnsafeMotion(
                self._name(actions, place), "Check the policy's weights and normalisation statistics"
            )
        actions = self.unwound(actions, state[:-1])
        safe_steps = self._steps_in_range(actions, block)
        self._check_steps(actions[:, :-1], state[:-1])
        # A straight line between two targets is an arc for the fingertips, which can dip below both.
        path = in_cells(np.vstack([state[:-1], self.inside_limits(actions[:safe_steps, :-1])]))
        if leaving := self._first_exit(path[1:], state[:-1], margins.box_margin(self.robot)):
            safe_steps = leaving[0] // CELLS
            if safe_steps < block:
                raise leaving[1]
        return safe_steps

    def check_workspace(self, path: Floats, start: Floats) -> None:
        """Refuse commands, (n, J) rad, that leave the box. From a `start` outside it, (J,), no further."""
        if leaving := self._first_exit(path, start, 0):
            raise leaving[1]

    def check_measured_workspace(self, measured: Floats, start: Floats) -> None:
        """Stop when the arm itself, (J,) rad, has left the box although its command has not."""
        if not self.dry_run and self._first_exit(measured[None], start, -_MEASURED_SLACK):
            where = ", ".join(f"{value:.3f}" for value in self.robot.chain.position(measured))
            raise UnsafeMotion(
                f"The fingertips are measured outside the workspace, at ({where}) m, though commanded inside",
                "Check that nothing pushes the arm, and that the robot knows the load in its hand",
                ErrorCode.OUTSIDE_WORKSPACE,
            )

    def check_tracking(self, measured: Floats, commanded: Floats) -> None:
        """Stop when the arm, (J,) rad, does not follow."""
        error = np.abs(self.robot.nearest(measured, commanded) - commanded)
        if not self.dry_run and not (error <= self.limits.max_tracking_error).all():
            joint = int(np.argmax(error))
            raise UnsafeMotion(
                f"{self.robot.joint_names[joint]} is {error[joint]:.2f} rad from its command "
                f"(at most {self.limits.max_tracking_error})",
                "Check that the arm is free to move and its controller is active",
                ErrorCode.ARM_NOT_FOLLOWING,
            )

    def unwound(self, actions: Floats, start: Floats) -> Floats:
        """A chunk whose continuous joints go on from `start`, (J,) rad, and never wrap round."""
        return np.column_stack([self.robot.unwound(actions[:, :-1], start), actions[:, -1]])

    def inside_limits(self, targets: Floats) -> Floats:
        """(n, J) rad, with the slight excess that `check_chunk` lets through removed."""
        margin = margins.joint_margin(self.robot)
        return np.clip(targets, self.robot.lower + margin, self.robot.upper - margin)

    def least_seconds(self, path: Floats) -> Floats:
        """(n,) s that each piece of `path`, (n + 1, J) rad, must take, this near to the limits."""
        workspace = self.limits.workspace
        return margins.least_seconds(self.robot, path, workspace.corners if workspace.is_bounded else None)

    def _first_exit(self, path: Floats, start: Floats, margin: float) -> tuple[int, UnsafeMotion] | None:
        if not self.limits.workspace.is_bounded:
            return None
        tips = self.robot.chain.position(np.vstack([start, path]))
        return self.limits.workspace.first_exit(tips[1:], tips[0], margin)

    def _steps_in_range(self, actions: Floats, block: int) -> int:
        lower = np.append(self.robot.lower, GRIPPER_RANGE[0])
        upper = np.append(self.robot.upper, GRIPPER_RANGE[1])
        excess = np.append(np.full(self.robot.joints, self.limits.max_limit_excess), 0)
        outside = (actions < lower - excess) | (actions > upper + excess)
        is_fatal = outside.copy()
        is_fatal[block:, :-1] = False
        if place := _first(is_fatal):
            column = place[1]
            allowed = f"{lower[column]} to {upper[column]} rad" if column < self.robot.joints else "0 to 1"
            raise UnsafeMotion(f"{self._name(actions, place)}, outside the range {allowed}", _SCALING)
        return place[0] if (place := _first(outside)) else len(actions)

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
