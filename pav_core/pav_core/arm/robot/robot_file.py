"""The YAML file that describes a robot: what its URDF does not say. docs/arms.md explains each key."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from pav_core.arm.robot.urdf import Vector
from pav_core.records.errors import PavError
from pav_core.records.given import flattened
from pav_core.records.settings import Settings, parse_settings, read_mapping

FILE_VERSION = 1
MAX_ARM_JOINTS = 16
SHIPPED_ROBOTS = {path.stem: path for path in sorted(Path(__file__).with_name("shipped").glob("*.yaml"))}
ROS_NAME = r"^/?([A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*/?)?$"
"""Of a node, a namespace or a topic. It may be empty."""

_word = BeforeValidator(lambda word: "_".join(str(word).lower().replace("-", " ").split()))
_text = BeforeValidator(
    lambda name: str(name) if type(name) is int else name
)  # Some joints are named 1 to 6.
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), _text]
RosName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=200, pattern=ROS_NAME),
    AfterValidator(lambda name: name.strip("/")),
]
"""Within the driver's namespace."""
Number = Annotated[float, BeforeValidator(lambda given: str(given) if isinstance(given, bool) else given)]
"""Never `true`, which would pass for 1."""
PerJoint = Annotated[
    list[Annotated[Number, Field(gt=0)]],
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]
"""One number for all joints, or one for each."""


class Hand(Settings):
    kind: Annotated[Literal["franka", "gripper_action", "trajectory", "none"], _word] = Field(
        description="franka: Grasp and Move. gripper_action: GripperCommand or ParallelGripperCommand, "
        "whichever the controller offers. trajectory: a joint of a trajectory controller"
    )
    controller: RosName = Field("", description="The node that takes the hand's commands")
    joint: Name = Field("", description="The joint whose position in the joint states shows the opening")
    open: Number = Field(0.0, description="That joint's position when the hand is open, in rad or m")
    closed: Number = Field(0.0, description="Its position when the hand is closed on nothing")
    effort: Number = Field(0.0, ge=0, description="The most that a gripper action may use; 0 states none")
    seconds: Number = Field(
        0.5, ge=0.1, le=4, description="s: how long a trajectory hand takes to open or to close"
    )

    @model_validator(mode="after")
    def _complete(self) -> "Hand":
        needed = set() if self.kind == "none" else {"controller", "joint", "open", "closed"}
        optional = {"gripper_action": {"effort"}, "trajectory": {"seconds"}}.get(self.kind, set())
        given = self.model_fields_set - {"kind"} - (set() if self.controller else {"controller"})
        if missing := needed - given:
            raise ValueError(f"a hand of kind {self.kind} needs {', '.join(sorted(missing))}")
        if unused := given - needed - optional:
            raise ValueError(f"a hand of kind {self.kind} takes no {', '.join(sorted(unused))}")
        if needed and self.open == self.closed:
            raise ValueError(f"open and closed are both {self.open:g}")
        return self

    def closure(self, position: float) -> float:
        """The gripper's state at this position of its joint: 0 is open and 1 closed."""
        return min(max(1 - (position - self.closed) / (self.open - self.closed), 0.0), 1.0)

    def describe(self, closure: float) -> str:
        """The opening, in the terms in which the user has stated it."""
        position = self.position(closure)
        if self.kind == "franka":
            return f"it is {2 * position:.3f} m wide, and gripper_width is {2 * self.open:g} m"
        return f"{self.joint} is at {position:.3f}, and hand.open is {self.open:g}"

    def restated(self, closure: float) -> str:
        """What to do if the hand is fully open at this closure."""
        position = self.position(closure)
        if self.kind == "franka":
            return (
                f"If that is fully open, as with finger pads, launch with gripper_width:={2 * position:.3f}"
            )
        return f"If that is fully open, set hand.open to {position:.3f} in the robot file"

    def position(self, closure: float) -> float:
        return self.closed + (1 - closure) * (self.open - self.closed)


class SpeedTaper(Settings):
    """At the distance d (rad) from an end, a joint's speed is limited to sqrt(gain * d) - offset."""

    lower: list[Number]
    upper: list[Number]
    gain: list[Number]
    offset: list[Number]


class RobotFile(Settings):
    version: int = Field(FILE_VERSION, ge=1, le=FILE_VERSION, description="Of this file format")
    name: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,59}$"), _text] = Field(
        description="What bags and verifiers call this robot; by default the file's name"
    )
    urdf: str = Field(
        "", description="A URDF file, from this file's folder; by default the topic robot_description is read"
    )
    controller: Annotated[RosName, Field(min_length=1)] = Field(description="The arm's trajectory controller")
    joints: list[Name] = Field(
        min_length=1, max_length=MAX_ARM_JOINTS, description="In the order of the policy's columns"
    )
    base: Name = Field("base_link", description="The link whose frame the workspace and all poses are in")
    fingertips: Name = Field(description="The link at the point between the fingertips")
    fingertip_offset: Vector = Field((0, 0, 0), description="m from that link to the point, along its axes")
    flange: Name = Field("", description="The link for a policy whose poses are those of the flange")
    hand: Annotated[Hand, BeforeValidator(lambda hand: {"kind": hand} if isinstance(hand, str) else hand)] = (
        Field(description="The hand, or `none`")
    )
    home: list[Number] = Field(description="rad: where /pav/home takes each joint")
    acceleration: PerJoint = Field(description="rad/s²: one limit for all joints, or one for each")
    jerk: PerJoint = Field(description="rad/s³, likewise")
    velocity: PerJoint = Field([], description="rad/s, likewise: where it is lower, it replaces the URDF's")
    compliance: Number = Field(
        0.05, ge=0, le=0.5, description="s: how long the controller takes to correct an error"
    )
    speed_scaling: RosName = Field(
        "", description="A topic of Float64 on which the driver tells its own speed scaling, in per cent"
    )
    driver: Annotated[Literal["ros2_control", "franka_ros2", "panda_ros2"], _word] = Field(
        "ros2_control", description="The two Franka drivers add the robot's mode, and recovery"
    )
    prefix: str = Field("", description="The start of the names that the launch's joint_prefix replaces")
    taper: SpeedTaper | None = Field(None, description="A speed limit that shrinks near the joints' ends")

    @property
    def hand_is_in_controller(self) -> bool:
        """Whether the hand is one more joint of the arm's own controller."""
        return self.hand.controller == self.controller

    @property
    def controller_joints(self) -> list[str]:
        return self.joints + [self.hand.joint] * self.hand_is_in_controller

    @model_validator(mode="after")
    def _consistent(self) -> "RobotFile":
        count, names = len(self.joints), [*self.joints, self.hand.joint]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} is named twice; the hand's joint belongs under hand alone")
        lists = {"home": self.home} | (self.taper.model_dump() if self.taper else {})
        limits = {"acceleration": self.acceleration, "jerk": self.jerk, "velocity": self.velocity or [0]}
        for name, values in (lists | limits).items():
            if len(values) != count and not (name in limits and len(values) == 1):
                raise ValueError(
                    f"{name} has {len(values)} values for {count} joints: {', '.join(self.joints)}"
                )
        if (self.hand.kind == "franka") != (self.driver != "ros2_control"):
            raise ValueError(
                "a hand of kind franka goes with the driver franka_ros2 or panda_ros2, and only so"
            )
        if self.hand_is_in_controller and self.hand.kind != "trajectory":
            raise ValueError("a hand in the arm's own controller is of kind trajectory")
        return self


def robot_path(robot: str) -> Path:
    """The file of a shipped robot's name, or else the path that `robot` is."""
    path = SHIPPED_ROBOTS.get(robot.strip().lower(), Path(robot.strip()).expanduser())
    if not path.is_file():
        raise PavError(
            f"The robot {robot!r:.200} is neither a file nor a shipped robot",
            f"Give the path of a YAML file, or choose from {', '.join(SHIPPED_ROBOTS)}",
        )
    return path


def load_robot_file(robot: str) -> RobotFile:
    """By a shipped robot's name or a file's path. Its `urdf` comes back as an absolute path."""
    path = robot_path(robot)
    return _read_shipped(path) if path in SHIPPED_ROBOTS.values() else _read(path)


def _read(path: Path) -> RobotFile:
    values: dict[Any, Any] = read_mapping(path)
    if "name" not in {str(key).strip().lower() for key in values}:
        values["name"] = "_".join(path.stem.split())
    if empty := [name for name, value in flattened(values) if value is None]:
        raise PavError(f"{path} gives no value for {', '.join(empty)}", "Fill in each; see docs/arms.md")
    file = parse_settings(RobotFile, values, str(path))
    if not file.urdf:
        return file
    return file.model_copy(update={"urdf": str((path.parent / Path(file.urdf).expanduser()).resolve())})


_read_shipped = cache(_read)
