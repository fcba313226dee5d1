"""The executor's parameters."""

import numpy as np
from pydantic import Field, field_validator

from pav_core.arm.live.request import MAX_EPISODE_STEPS, OWN_TASK_STEPS, Request
from pav_core.arm.motion.safety import SafetyLimits
from pav_core.arm.robot.choice import RobotChoice
from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.sensors import AgeLimits
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE
from pav_ros.common.cameras import CameraSettings, from_any_folder
from pav_ros.common.profiles import DriverSettings


class ExecutorSettings(AgeLimits, CameraSettings, DriverSettings):
    robot: str = Field("panda", description=RobotChoice.model_fields["robot"].description)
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
    start_timeout: float = Field(
        4.0, gt=0, le=120, description="s: how long a goal waits for its inputs, the arm and the recorder"
    )
    home: list[float] = Field([], description="rad: where /pav/home goes; empty takes the robot file's")
    prefetch: Prefetch = Field(SYNCHRONOUS, description="Asking for the next chunk while the arm still moves")
    safety: SafetyLimits = Field(SafetyLimits(), description="What is refused as unsafe")

    @property
    def default_request(self) -> Request:
        return Request(self.task, self.instruction, self.selector, self.max_steps)

    def home_of(self, robot: Robot) -> Floats:
        home = np.array(self.home or robot.home)
        robot.check_inside("home", home)
        return home

    def require_table(self) -> None:
        """Raise unless the table's height is stated, or nothing real can move."""
        if not (self.simulated or self.dry_run):
            self.safety.workspace.require_table()

    @field_validator("verifier")
    @classmethod
    def _verifier_from_any_folder(cls, name: str) -> str:
        return from_any_folder(name)
