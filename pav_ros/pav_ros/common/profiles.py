"""A robot file, and the names under which its driver offers the arm."""

from dataclasses import dataclass
from enum import IntEnum
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pydantic import Field, field_validator

from pav_core.arm.robot.choice import RobotChoice
from pav_core.arm.robot.robot_file import ROS_NAME, SHIPPED_ROBOTS, RobotFile, load_robot_file
from pav_core.records.errors import PavError

SIMULATOR = "franka_sim"
STAND_IN = "stand_in"
STATE_BROADCASTER = "franka_robot_state_broadcaster"
GRIPPER_ACTIONS = ("control_msgs/action/ParallelGripperCommand", "control_msgs/action/GripperCommand")


class Mode(IntEnum):
    """`robot_mode`, which all the drivers number alike."""

    OTHER = 0
    IDLE = 1
    MOVE = 2
    GUIDING = 3
    REFLEX = 4
    USER_STOPPED = 5
    AUTOMATIC_RECOVERY = 6


class DriverSettings(RobotChoice):
    robot: str = Field(
        "sim", description=f"sim (a simulated Panda), {', '.join(SHIPPED_ROBOTS)}, or a robot file's path"
    )
    driver_namespace: str = Field("", pattern=ROS_NAME, description="The namespace that the driver runs in")

    @field_validator("robot", mode="before")
    @classmethod
    def _a_name_or_path(cls, given: object) -> str:
        return "sim" if str(given).strip().lower() == "sim" else RobotChoice._a_name_or_path(given)

    def _file_as_written(self) -> RobotFile:
        return load_robot_file("panda" if self.robot == "sim" else self.robot)


@dataclass(frozen=True)
class Profile:
    file: RobotFile
    namespace: str = ""
    simulated: bool = False

    @property
    def controller(self) -> str:
        return self.file.controller

    @property
    def gripper(self) -> str:
        return self.file.hand.controller

    @property
    def is_franka(self) -> bool:
        return self.file.driver != "ros2_control"

    @property
    def official(self) -> bool:
        """Whether the driver is franka_ros2, rather than one of its forks for the Panda."""
        return self.file.driver == "franka_ros2"

    @property
    def bridge(self) -> str:
        """The node that serves this driver."""
        return "franka_bridge" if self.is_franka else "bridge"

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
    def urdf_topic(self) -> str:
        return self.name("robot_description")

    @property
    def scaling_topic(self) -> str:
        """Empty unless the driver scales its own speed."""
        return self.file.speed_scaling and self.name(self.file.speed_scaling)

    @property
    def hand_command(self) -> str:
        """The action or topic of a hand of ros2_control."""
        return self.name(
            self.gripper, "joint_trajectory" if self.file.hand.kind == "trajectory" else "gripper_cmd"
        )

    def missing_hand(self) -> PavError:
        if self.is_franka:
            return PavError(
                f"Nobody offers {self.name(self.gripper)}/grasp and /move",
                "Start the driver with load_gripper:=true, or give its gripper node's name as gripper:=NAME",
            )
        return PavError(
            f"Nobody takes the hand's commands on {self.hand_command}",
            "Activate its controller, or correct hand.kind and hand.controller in the robot file",
        )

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
        before, model, _ = self.file.prefix.rpartition("_fr3" if self.official else "_panda")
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


def find_profile(settings: DriverSettings) -> Profile:
    if settings.robot != "sim":
        return Profile(settings.robot_file(), settings.driver_namespace)
    # Its own namespace keeps a simulated run from moving a real gripper on the same network. It plays
    # whichever driver's messages are installed.
    driver = "panda_ros2" if _find_interface("franka_msgs/msg/FrankaState") else "franka_ros2"
    return Profile(settings.robot_file().model_copy(update={"driver": driver}), SIMULATOR, simulated=True)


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
