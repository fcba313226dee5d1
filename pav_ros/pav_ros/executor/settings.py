"""The executor's parameters."""

import os
from typing import Literal

import numpy as np
from pydantic import Field, field_validator, model_validator

from pav_core.arm.live.request import MAX_EPISODE_STEPS, OWN_TASK_STEPS, Request
from pav_core.arm.motion.safety import SafetyLimits
from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.franka import ARM_JOINTS, HOME, ROBOTS
from pav_core.arm.robot.sensors import AgeLimits
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.policies.profile import SHIPPED_PROFILES
from pav_core.records.episode import CONTROL_RATE
from pav_ros.common.profiles import GripperWidth, JointPrefix, check_prefix, with_stroke


def _camera(name: str) -> str:
    description = (
        f"The {name} camera's topic, reliable or best effort: Image (rgb8, bgr8, rgba8, bgra8, mono8, YUYV, "
        "UYVY, 8-bit Bayer) or CompressedImage (JPEG, PNG)"
    )
    return Field(f"/camera/{name}/image_raw", min_length=1, description=description)


class ExecutorSettings(AgeLimits):
    robot: Literal["panda", "fr3"] = Field("panda", description="Sets the joints' names and limits")
    joint_prefix: JointPrefix = ""
    gripper_width: GripperWidth = 0.0
    simulated: bool = Field(
        False, description="Set by a simulated launch: also takes the goals that must not reach a real arm"
    )
    needs_bridge: bool = Field(
        False, description="Set by the launch: no goal starts before the bridge is heard"
    )
    needs_recorder: bool = Field(
        False, description="Set by the launch: no episode starts before the recorder is heard"
    )
    policy: str = Field(
        "",
        description="A server's address as ws://HOST:PORT, which each goal tries, or builtin, the "
        "simulator's small policy. It has no default, except in a simulated launch",
    )
    policy_profile: str = Field(
        "", description="The policy's keys, action space and deadlines: a shipped profile's name, or a file"
    )
    verifier: str = Field(
        "", description="A verifier's folder, read at start-up only; the built-in policy has its own"
    )
    selector: str = Field(
        "pav", min_length=1, description="For goals that name none: learn, pav, random or fixed:N"
    )
    baseline: str = Field(
        "",
        description="fixed:N, the horizon that you run today. learn starts from it, and random stays near it",
    )
    task: str = Field("place_cube", min_length=1, description="For goals that name none")
    instruction: str = Field("", description="The default task's instruction; PAV's own tasks have one")
    max_steps: int = Field(
        0,
        ge=0,
        le=MAX_EPISODE_STEPS,
        description=f"steps: the default task's limit; 0 takes the task's own, or else {OWN_TASK_STEPS}",
    )
    control_rate: float = Field(
        CONTROL_RATE, ge=5, le=100, description="Hz: the rate of the policy's actions"
    )
    speed_scale: float = Field(
        0.25,
        ge=0.05,
        le=1,
        description="The share of the policy's speed at which the arm moves; 1 in a simulated launch",
    )
    dry_run: bool = Field(
        False, description="Query, score and show everything, and send nothing; you may guide the arm by hand"
    )
    front_camera: str = _camera("front")
    wrist_camera: str = _camera("wrist")
    side_camera: str = _camera("side")
    start_timeout: float = Field(
        4.0, gt=0, le=120, description="s: how long a goal waits for its inputs, the arm and the recorder"
    )
    home: list[float] = Field(
        HOME.tolist(), min_length=ARM_JOINTS, max_length=ARM_JOINTS, description="rad: where /pav/home goes"
    )
    prefetch: Prefetch = Field(SYNCHRONOUS, description="Asking for the next chunk while the arm still moves")
    safety: SafetyLimits = Field(SafetyLimits(), description="What is refused as unsafe")

    @property
    def default_request(self) -> Request:
        return Request(self.task, self.instruction, self.selector, self.max_steps)

    @property
    def arm(self) -> Robot:
        return with_stroke(ROBOTS[self.robot].named(self.joint_prefix), self.gripper_width)

    def require_table(self) -> None:
        """Raise unless the table's height is stated, or nothing real can move."""
        if not (self.simulated or self.dry_run):
            self.safety.workspace.require_table()

    @field_validator("robot", mode="before")
    @classmethod
    def _in_any_case(cls, robot: object) -> str:
        return str(robot).strip().lower()

    @field_validator("verifier", "policy_profile")
    @classmethod
    def _from_any_folder(cls, name: str) -> str:
        """Tools read these from the running node, in a working directory of their own."""
        path = os.path.expanduser(name)
        return os.path.abspath(path) if os.path.exists(path) and name not in SHIPPED_PROFILES else name

    @model_validator(mode="after")
    def _suit_the_arm(self) -> "ExecutorSettings":
        robot, home = self.arm, np.array(self.home)
        check_prefix(robot)
        for joint in np.flatnonzero((home < robot.lower) | (home > robot.upper)):
            raise ValueError(
                f"home puts {robot.joint_names[joint]} at {home[joint]}, "
                f"outside {robot.lower[joint]} to {robot.upper[joint]} rad"
            )
        return self
