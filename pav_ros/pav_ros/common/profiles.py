"""Robot profiles: each arm, and the names under which its driver offers it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.franka import FR3, PANDA
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings

SIMULATOR = "franka_sim"
STATE_BROADCASTER = "franka_robot_state_broadcaster"
_NAME = r"^/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*/?)?$"
JointPrefix = Annotated[
    str,
    Field(
        pattern=r"^([A-Za-z]\w*)?$",
        description="What the driver's joint names start with, such as fr3v2, or left_fr3 for a driver "
        "with arm_prefix:=left; empty takes the robot's name",
    ),
]
GripperWidth = Annotated[
    float,
    Field(
        ge=0,
        le=0.3,
        description="m: how far the hand opens, if finger pads shorten its stroke; 0 takes the robot's own",
    ),
]


def with_stroke(robot: Robot, gripper_width: float) -> Robot:
    return replace(robot, gripper_width=gripper_width) if gripper_width else robot


def check_prefix(robot: Robot) -> None:
    """For a settings model: another model's joints must not get this one's limits."""
    if (model := robot.model_of(robot.prefix)) != robot.name:
        raise ValueError(f"joint_prefix {robot.prefix} names a {model}, and robot is {robot.name}")


class Mode(IntEnum):
    """`robot_mode`, which all the drivers number alike."""

    OTHER = 0
    IDLE = 1
    MOVE = 2
    GUIDING = 3
    REFLEX = 4
    USER_STOPPED = 5
    AUTOMATIC_RECOVERY = 6


class DriverSettings(Settings):
    robot: Annotated[Literal["sim", "panda", "fr3"], BeforeValidator(lambda name: str(name).lower())] = Field(
        "sim", description="The robot profile: sim, panda or fr3"
    )
    driver_namespace: str = Field("", pattern=_NAME, description="The namespace that the driver runs in")
    controller: str = Field(
        "", pattern=_NAME, description="The trajectory controller's name; empty takes the profile's"
    )
    gripper: str = Field("", pattern=_NAME, description="The gripper node's name; empty takes the profile's")
    joint_prefix: JointPrefix = ""
    gripper_width: GripperWidth = 0.0

    @model_validator(mode="after")
    def _prefix_suits(self) -> "DriverSettings":
        if self.robot != "sim":
            check_prefix(PROFILES[self.robot].robot.named(self.joint_prefix))
        return self


@dataclass(frozen=True)
class Profile:
    robot: Robot
    official: bool
    """Whether the driver is franka_ros2, rather than one of its forks for the Panda."""
    controller: str
    gripper: str
    namespace: str = ""
    simulated: bool = False

    def name(self, *parts: str) -> str:
        """The absolute name of something that the driver offers."""
        return "/" + "/".join(part.strip("/") for part in (self.namespace, *parts) if part.strip("/"))

    @property
    def trajectory_topic(self) -> str:
        return "/pav/joint_targets" if self.simulated else self.name(self.controller, "joint_trajectory")

    @property
    def joint_topic(self) -> str:
        return "/joint_states" if self.simulated else self.name("joint_states")

    @property
    def controller_state_topic(self) -> str:
        return self.name(self.controller, "controller_state")

    @property
    def state_topic(self) -> str:
        return self.name(STATE_BROADCASTER, "robot_state")

    @property
    def state_type(self) -> Any:
        return interface(
            "franka_msgs/msg/FrankaRobotState" if self.official else "franka_msgs/msg/FrankaState"
        )

    @property
    def arm_prefix(self) -> str:
        """franka_ros2's `arm_prefix` with its underscore, as the joints show it: `left_` for `left_fr3`."""
        before, model, _ = self.robot.prefix.rpartition(f"_{self.robot.name}")
        return f"{before}_" if model else ""

    @property
    def hardware_component(self) -> str:
        return f"{self.arm_prefix}FrankaHardwareInterface"

    @property
    def recovery_names(self) -> list[str]:
        """The names that the driver may give its error recovery, the likeliest first.

        In franka_ros2 it is an action, which Jazzy's driver moves into the namespace of its `arm_prefix`
        unless the launch sets another. In the forks it is a service, and each has its own name for it.
        """
        if not self.official:
            forks = ["error_recovery_service_server", "panda_error_recovery_service_server"]
            return [self.name(node, "error_recovery") for node in forks]
        plain = self.name("action_server/error_recovery")
        return (
            [f"/{self.arm_prefix[:-1]}/action_server/error_recovery", plain] if self.arm_prefix else [plain]
        )


PROFILES = {
    "panda": Profile(PANDA, official=False, controller="panda_arm_controller", gripper="panda_gripper"),
    "fr3": Profile(FR3, official=True, controller="fr3_arm_controller", gripper="franka_gripper"),
}


def find_profile(settings: DriverSettings) -> Profile:
    if settings.robot == "sim":
        # Its own namespace keeps a simulated run from moving a real gripper on the same network. It plays
        # whichever driver's messages are installed.
        official = _find_interface("franka_msgs/msg/FrankaState") is None
        robot = with_stroke(PANDA, settings.gripper_width)
        return replace(PROFILES["panda"], robot=robot, official=official, namespace=SIMULATOR, simulated=True)
    profile = PROFILES[settings.robot]
    return replace(
        profile,
        robot=with_stroke(profile.robot.named(settings.joint_prefix), settings.gripper_width),
        namespace=settings.driver_namespace,
        controller=settings.controller.strip("/") or profile.controller,
        gripper=settings.gripper or profile.gripper,
    )


def interface(name: str) -> Any:
    """The class of a driver's message, service or action, such as `franka_msgs/action/Grasp`."""
    found = _find_interface(name)
    if found is None:
        raise PavError(
            f"{name} is not installed",
            "Source the workspace of the driver for this `robot`; without a robot, run `make setup`",
        )
    return found


def _find_interface(name: str) -> Any:
    package, kind, member = name.split("/")
    if find_spec(package) is None or find_spec(f"{package}.{kind}") is None:
        return None
    return getattr(import_module(f"{package}.{kind}"), member, None)
