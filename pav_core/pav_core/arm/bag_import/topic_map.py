"""Where a bag that PAV did not record keeps its cameras, joints and commands."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pav_core.arm.robot.sensors import AgeLimits
from pav_core.records.episode import CONTROL_RATE, STRIDE
from pav_core.records.limits import MAX_CHUNK_LENGTH
from pav_core.records.tasks import known_tasks

AGE_KEYS = ("max_camera_age", "max_joint_age", "max_gripper_age")
Topic = Annotated[
    str,
    BeforeValidator(lambda name: "" if str(name).lower() == "none" else name or ""),
    AfterValidator(lambda name: name.strip() and "/" + name.strip().strip("/")),
]


def _lower_case(name: object) -> str:
    return str(name or "").strip().lower()


class TopicMap(AgeLimits):
    task: str = Field(min_length=1, description="The task's name")
    instruction: Annotated[str, BeforeValidator(lambda text: text or "")] = Field(
        "", description="What the policy was told; a built-in task has a default"
    )
    robot: Annotated[Literal["panda", "fr3"], BeforeValidator(_lower_case)] = Field(
        "panda", description="panda or fr3: gives the joints' names"
    )
    front_camera: Topic = Field("/camera/front/image_raw", description="Raw or compressed; empty for none")
    wrist_camera: Topic = Field("/camera/wrist/image_raw", description="Raw or compressed; empty for none")
    side_camera: Topic = Field("/camera/side/image_raw", description="Raw or compressed; empty for none")
    colour_order: Annotated[Literal["", "rgb", "bgr"], BeforeValidator(_lower_case)] = Field(
        "", description="rgb or bgr, for cameras whose encoding (8UC3, 8UC4) does not say"
    )
    joint_states: Topic = Field("/joint_states", description="JointState of the arm")
    finger_states: Topic = Field("", description="JointState of the fingers, if on a topic of their own")
    joint_commands: Topic = Field(
        "/pav/joint_targets", description="Absolute, in rad: JointTrajectory, JointState or Float64MultiArray"
    )
    gripper_commands: Topic = Field(
        "/pav/gripper_target",
        description="A number, Bool, array's last value, or finger of a JointState or JointTrajectory",
    )
    gripper_open: float = Field(0, description="The command that opens the gripper")
    gripper_closed: float = Field(1, description="The command that closes it")
    control_rate: float = Field(CONTROL_RATE, ge=1, le=100, description="Hz: the policy's actions a second")
    chunk_length: int = Field(50, ge=STRIDE, le=MAX_CHUNK_LENGTH, description="Actions in the policy's chunk")
    episode_gap: float | None = Field(
        None,
        ge=1,
        description="s: a longer pause in commands starts a new episode; a shorter is no step",
    )

    @property
    def cameras(self) -> dict[str, str]:
        """Each camera's topic."""
        topics = {"front": self.front_camera, "wrist": self.wrist_camera, "side": self.side_camera}
        return {camera: topic for camera, topic in topics.items() if topic}

    @model_validator(mode="after")
    def _check(self) -> "TopicMap":
        if not (self.instruction or self.task in known_tasks()):
            raise ValueError(f"instruction is needed for a task other than {', '.join(known_tasks())}")
        if self.gripper_open == self.gripper_closed:
            raise ValueError("gripper_open and gripper_closed are equal")
        if not (self.cameras and self.joint_states and self.joint_commands and self.gripper_commands):
            raise ValueError("a camera, joint_states, joint_commands and gripper_commands are all needed")
        return self
