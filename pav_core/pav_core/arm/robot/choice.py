"""The settings that choose a robot, and change its file for one rig."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import Field, field_validator, model_validator

from pav_core.arm.robot.description import Robot, build_robot
from pav_core.arm.robot.robot_file import ROS_NAME, SHIPPED_ROBOTS, RobotFile, load_robot_file, robot_path
from pav_core.arm.robot.urdf import Urdf, read_urdf
from pav_core.records.settings import Settings


class RobotChoice(Settings):
    robot: str = Field("panda", description=f"A robot file's path, or one of {', '.join(SHIPPED_ROBOTS)}")
    urdf: str = Field(
        "", description="A URDF file; empty takes the robot file's, or else the driver's robot_description"
    )
    controller: str = Field(
        "", pattern=ROS_NAME, description="The trajectory controller's name; empty takes the robot file's"
    )
    gripper: str = Field(
        "", pattern=ROS_NAME, description="The name of the hand's node; empty takes the robot file's"
    )
    joint_prefix: str = Field(
        "",
        pattern=r"^([A-Za-z]\w*)?$",
        description="What a Franka driver's joint names start with, such as fr3v2, or left_fr3 for a driver "
        "with arm_prefix:=left; empty takes the robot's name",
    )
    gripper_width: float = Field(
        0.0,
        ge=0,
        le=0.3,
        description="m: how far a Franka Hand opens, if finger pads shorten its stroke; 0 takes the file's",
    )

    @field_validator("robot", mode="before")
    @classmethod
    def _a_name_or_path(cls, given: object) -> str:
        """A path is made absolute, since tools read it from the running node in a folder of their own."""
        name = str(given).strip().lower()
        return name if name in SHIPPED_ROBOTS else str(robot_path(str(given)).resolve())

    @field_validator("urdf")
    @classmethod
    def _from_any_folder_too(cls, path: str) -> str:
        return path and os.path.abspath(os.path.expanduser(path))

    @model_validator(mode="after")
    def _can_be_read(self) -> "RobotChoice":
        self.robot_file()
        return self

    def robot_file(self) -> RobotFile:
        """With these settings applied."""
        file = self._file_as_written()
        controller, hand = (
            self.controller.strip("/") or file.controller,
            file.hand.model_dump(exclude_unset=True),
        )
        if file.hand_is_in_controller:
            hand["controller"] = controller
        if self.gripper:
            hand["controller"] = self.gripper.strip("/")
        if self.gripper_width:
            if file.hand.kind != "franka":
                raise ValueError("gripper_width is for a Franka Hand; set hand.open in the robot file")
            hand["open"] = self.gripper_width / 2
        changes = {
            "controller": controller,
            "hand": file.hand.model_validate(hand),
            "urdf": self.urdf or file.urdf,
        }
        file = file.model_copy(update=changes)
        return with_prefix(file, self.joint_prefix) if self.joint_prefix else file

    def load_robot(self) -> Robot | None:
        """None if no URDF file is named, so that the driver's is needed."""
        written, file = self._file_as_written(), self.robot_file()
        if not file.urdf:
            return None
        urdf = read_urdf(Path(file.urdf))
        if file.urdf == written.urdf and file.prefix != written.prefix:
            urdf = _renamed_urdf(urdf, written.prefix, file.prefix)
        return build_robot(file, urdf)

    def _file_as_written(self) -> RobotFile:
        return load_robot_file(self.robot)


def with_prefix(file: RobotFile, prefix: str) -> RobotFile:
    """The same robot under a driver's prefix, such as `fr3v2`."""
    old, new = file.prefix, prefix.rstrip("_")
    if not old:
        raise ValueError(
            f"joint_prefix does not apply to {file.name}; write the full names into a robot file"
        )
    # Another model's joints must not get this one's limits.
    if models := [name for name in SHIPPED_ROBOTS if name in new and name not in old]:
        raise ValueError(f"joint_prefix {new} names a {models[0]}, and robot is {file.name}")
    names = {
        key: _renamed(getattr(file, key), old, new) for key in ("base", "fingertips", "flange", "prefix")
    }
    joints = [_renamed(joint, old, new) for joint in file.joints]
    hand = file.hand.model_copy(update={"joint": _renamed(file.hand.joint, old, new)})
    return file.model_copy(update=names | {"joints": joints, "hand": hand})


def settings_for(heard: Collection[str], own: RobotFile) -> str:
    """The launch arguments under which PAV would know an arm whose joints are `heard`; empty if none."""
    for file in (own, *map(load_robot_file, SHIPPED_ROBOTS)):
        ending = file.joints[0].removeprefix(file.prefix)
        for prefix in (name.removesuffix(ending) for name in heard if name.endswith(ending)):
            with suppress(ValueError):
                if set((with_prefix(file, prefix) if prefix else file).joints) <= set(heard):
                    words = [f"robot:={file.name}"] * (file is not own)
                    return " ".join(words + [f"joint_prefix:={prefix}"] * (prefix != file.prefix))
    return ""


def _renamed(name: str, old: str, new: str) -> str:
    return new + name.removeprefix(old) if name.startswith(old) else name


def _renamed_urdf(urdf: Urdf, old: str, new: str) -> Urdf:
    keys = ("name", "parent", "child")
    joints = (
        joint.model_copy(update={key: _renamed(getattr(joint, key), old, new) for key in keys})
        for joint in urdf.joints
    )
    return Urdf(urdf.source, tuple(joints))
