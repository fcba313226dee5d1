"""Where a bag that PAV did not record keeps its cameras, joints and commands."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pav_core.arm.robot.choice import RobotChoice
from pav_core.arm.robot.robot_file import Hand
from pav_core.arm.robot.sensors import AgeLimits
from pav_core.records.episode import CONTROL_RATE, STRIDE
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_CHUNK_LENGTH
from pav_core.records.observation import CAMERAS
from pav_core.records.tasks import known_tasks

AGE_KEYS = ("max_camera_age", "max_joint_age", "max_gripper_age")
_OWN_GRIPPER_TOPIC = "/pav/gripper_target"
Topic = Annotated[
    str,
    BeforeValidator(lambda name: "" if str(name).lower() == "none" else name or ""),
    AfterValidator(lambda name: name.strip() and "/" + name.strip().strip("/")),
]


def _lower_case(name: object) -> str:
    return str(name or "").strip().lower()


class TopicMap(AgeLimits, RobotChoice):
    task: str = Field(min_length=1, description="The task's name")
    instruction: Annotated[str, BeforeValidator(lambda text: text or "")] = Field(
        "", description="What the policy was told; a built-in task has a default"
    )
    cameras: Annotated[dict[str, Topic], BeforeValidator(lambda given: given or {})] = Field(
        {}, description="Cameras of any name, as NAME: TOPIC. With it, the next three count only where given"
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
        _OWN_GRIPPER_TOPIC,
        description="A number, Bool, array's last value, or finger of a JointState or JointTrajectory; "
        "none takes the measured hand",
    )
    gripper_open: float = Field(0, description="The command that opens the gripper")
    gripper_closed: float = Field(1, description="The command that closes it")
    control_rate: float = Field(CONTROL_RATE, ge=1, le=100, description="Hz: the policy's actions a second")
    chunk_length: int = Field(50, ge=STRIDE, le=MAX_CHUNK_LENGTH, description="Actions in the policy's chunk")
    max_pause: float = Field(
        0, ge=0, le=0, description="A recording cannot wait for an input, as an arm does"
    )
    episode_gap: float | None = Field(
        None,
        ge=1,
        description="s: a longer pause in commands starts a new episode; a shorter is no step",
    )

    @property
    def camera_topics(self) -> dict[str, str]:
        usual = (name for name in CAMERAS if not self.cameras or f"{name}_camera" in self.model_fields_set)
        topics = {name: getattr(self, f"{name}_camera") for name in usual} | self.cameras
        return {camera: topic for camera, topic in topics.items() if topic}

    def gripper_ends(self, hand: Hand, *, names_joint: bool) -> tuple[float, float]:
        """The commands that open and close the gripper. One that `names_joint` is that joint's position."""
        is_stated = {"gripper_open", "gripper_closed"} & self.model_fields_set
        if names_joint and not is_stated:
            return hand.open, hand.closed
        if not (is_stated or hand.kind == "franka" or self.gripper_commands == _OWN_GRIPPER_TOPIC):
            raise PavError(
                f"The numbers on {self.gripper_commands} do not say which end is open",
                f"Set gripper_open and gripper_closed in the topic map; for {hand.joint} itself they are "
                f"{hand.open:g} and {hand.closed:g}",
            )
        return self.gripper_open, self.gripper_closed

    @model_validator(mode="after")
    def _check(self) -> "TopicMap":
        if not (self.instruction or self.task in known_tasks()):
            raise ValueError(f"instruction is needed for a task other than {', '.join(known_tasks())}")
        if self.gripper_open == self.gripper_closed:
            raise ValueError("gripper_open and gripper_closed are equal")
        if not (self.camera_topics and self.joint_states and self.joint_commands):
            raise ValueError("a camera, joint_states and joint_commands are all needed")
        if twice := [name for name in self.cameras if f"{name}_camera" in self.model_fields_set]:
            raise ValueError(f"the {twice[0]} camera's topic is given twice")
        return self
