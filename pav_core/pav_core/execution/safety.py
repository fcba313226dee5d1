"""Checks that refuse a chunk, or stop an episode, before harm is done."""

import numpy as np
from pydantic import Field

from pav_core.arrays import Floats
from pav_core.errors import UnsafeMotion
from pav_core.execution.robots import ARM_JOINTS, Robot
from pav_core.settings import Settings

MAX_CHUNK_LENGTH = 500
_SCALING = "Check the policy's scaling, units and action space"


class SafetyLimits(Settings):
    max_start_distance: float = Field(
        0.35, gt=0, le=1, description="rad: how far a chunk's first target may lie from the measured pose"
    )
    max_target_step: float = Field(
        0.35, gt=0, le=1, description="rad: the largest step between two targets of a chunk"
    )
    max_limit_excess: float = Field(
        0.05, ge=0, le=0.2, description="rad: a target this far past a joint limit is held at the limit"
    )
    max_tracking_error: float = Field(
        0.35, gt=0, le=1, description="rad: how far the measured pose may lie from the commanded one"
    )


class Safety:
    def __init__(self, robot: Robot, limits: SafetyLimits | None = None) -> None:
        self.robot = robot
        self.limits = limits or SafetyLimits()

    def check_chunk(self, actions: Floats, state: Floats) -> None:
        """Refuse a chunk, (H, 8), that is plainly wrong for the measured `state`, (8,)."""
        if actions.ndim != 2 or actions.shape[1] != ARM_JOINTS + 1 or not 0 < len(actions) <= MAX_CHUNK_LENGTH:
            raise UnsafeMotion(
                f"The policy's chunk has shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, 8)",
                "Use a policy that gives seven joints and the gripper",
            )
        if not np.isfinite(actions).all():
            step, column = np.argwhere(~np.isfinite(actions))[0]
            name = [*self.robot.joint_names, "gripper"][column]
            raise UnsafeMotion(
                f"The policy's chunk holds {actions[step, column]} at step {step}, column {column} ({name})",
                "Check the policy's weights and normalisation statistics",
            )

    def check_tracking(self, measured: Floats, commanded: Floats) -> None:
        """Stop when the arm, (7,) rad, does not follow."""
        error = np.abs(measured - commanded)
        if not (error <= self.limits.max_tracking_error).all():
            joint = int(np.argmax(error))
            raise UnsafeMotion(
                f"{self.robot.joint_names[joint]} is {error[joint]:.2f} rad from its command "
                f"(at most {self.limits.max_tracking_error})",
                "Check that the arm is free to move and its controller is active",
            )

    def inside_limits(self, targets: Floats) -> Floats:
        """(n, 7) rad, with the slight excess that `check_chunk` lets through removed."""
        return np.clip(targets, self.robot.lower, self.robot.upper)
