"""The newest reading of each camera and joint, and whether it is fresh enough to act on. Times are in ns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.images import policy_image
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.settings import Settings
from pav_core.robot.description import Robot
from pav_core.robot.franka import GRIPPER_WIDTH, ROBOTS


class AgeLimits(Settings):
    max_camera_age: float = Field(0.5, gt=0, le=10, description="s: an older frame stops the arm")
    max_joint_age: float = Field(
        0.5, gt=0, le=10, description="s: an older joint position, or status from the bridge, stops the arm"
    )
    max_gripper_age: float = Field(1.0, gt=0, le=10, description="s: an older finger position stops the arm")


class _Reading(NamedTuple):
    value: Any
    stamp: int
    first_seen: int
    """When a message with this stamp first came."""


class Sensors:
    def __init__(self, robot: Robot, limits: AgeLimits) -> None:
        self._robot = robot
        self._limits = limits
        self._joints = [*robot.joint_names, robot.finger_joint]
        self._readings: dict[str, _Reading] = {}
        self._other_robot = ""

    def see(self, camera: str, message: Any, stamp: int, now: int) -> None:
        """Keep an image message; it is decoded only if it comes to be used."""
        self._keep(camera, message, stamp, now)

    def measure(self, names: Sequence[str], positions: Sequence[float], stamp: int, now: int) -> None:
        """Merge a joint state message by name."""
        if len(names) != len(positions):
            return
        for name, position in zip(names, positions, strict=True):
            if name in self._joints:
                self._keep(name, position, stamp, now)
            elif (robot := name.removesuffix("_joint1")) in ROBOTS:
                self._other_robot = robot

    def faults(self, now: int, cameras: Sequence[str] = CAMERAS) -> Iterator[PavError]:
        """What is missing or stale, joints first."""
        if missing := [name for name in self._joints if name not in self._readings]:
            remedy = "Start the arm's driver with its gripper, and check the joint state topic"
            if self._other_robot:
                remedy = f"The joint states name a {self._other_robot}: set robot:={self._other_robot}"
            yield PavError(f"No position has come for {', '.join(missing)}", remedy)
        for name in self._joints:
            if name not in missing:
                is_finger = name == self._robot.finger_joint
                limit = "max_gripper_age" if is_finger else "max_joint_age"
                yield from self._staleness(name, f"position of {name}", limit, now)
                if not math.isfinite(position := self._readings[name].value):
                    yield PavError(f"The position of {name} is {position}", "Check the arm's driver")
        for camera in cameras:
            if camera in self._readings:
                yield from self._staleness(camera, f"frame of the {camera} camera", "max_camera_age", now)
            else:
                yield PavError(
                    f"No frame has come from the {camera} camera",
                    f"Start its driver, and check that {camera}_camera names its topic",
                )

    def all_since(self, time: int, cameras: Sequence[str]) -> bool:
        """Whether every reading was taken at `time` or later."""
        readings = [self._readings.get(name) for name in (*self._joints, *cameras)]
        return all(reading and reading.stamp >= time for reading in readings)

    @property
    def arm_stamp(self) -> int:
        """When the arm's joints were measured, once they all have been."""
        return min(self._readings[name].stamp for name in self._joints[:-1])

    def state(self, now: int, cameras: Sequence[str] = ()) -> Floats:
        """(8,): joints in rad, then the gripper from 0 to 1. Raises unless these and `cameras` are fresh."""
        for fault in self.faults(now, cameras):
            raise fault
        *arm, finger = (self._readings[name].value for name in self._joints)
        return np.array([*arm, min(max(1 - 2 * finger / GRIPPER_WIDTH, 0), 1)])

    def observe(self, now: int, instruction: str, cameras: Sequence[str] = CAMERAS) -> Observation:
        state = self.state(now, cameras)
        images = {}
        for camera in cameras:
            try:
                images[camera] = policy_image(self._readings[camera].value)
            except PavError as error:
                raise PavError(f"The {camera} camera: {error.cause}", error.remedy) from None
        return Observation(images, state, instruction)

    def _keep(self, name: str, value: Any, stamp: int, now: int) -> None:
        stamp = stamp or now  # A publisher that stamps nothing is judged by when its messages come.
        last = self._readings.get(name)
        self._readings[name] = _Reading(
            value, stamp, last.first_seen if last and last.stamp == stamp else now
        )

    def _staleness(self, name: str, what: str, setting: str, now: int) -> Iterator[PavError]:
        reading, limit = self._readings[name], getattr(self._limits, setting)
        age = (now - reading.stamp) / 1e9
        if abs(age) <= limit:
            return
        delay = (reading.first_seen - reading.stamp) / 1e9
        if abs(delay) > limit:
            yield PavError(
                f"The {what} is stamped {abs(delay):.2f} s {'behind' if delay > 0 else 'ahead of'} "
                f"this node's clock ({setting} is {limit} s): the clocks differ, or it is delayed",
                "Give all nodes the same use_sim_time, and synchronise the machines' clocks",
            )
        else:
            yield PavError(
                f"The newest {what} is {age:.2f} s old ({setting} is {limit} s)",
                "Check its driver and its connection",
            )
