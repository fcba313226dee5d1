"""The newest reading of each camera and joint, and whether it may be acted on. Times are in ns."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from pav_core.arm.robot.choice import settings_for
from pav_core.arm.robot.controller_clock import ControllerClock
from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.evidence import Liveliness
from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.images import check_layout, policy_image
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.settings import Settings

OVERDUE_SHARE = 0.3
"""The share of its age limit for which an input may be silent before the arm brakes."""
MAX_PAUSE = 2.0
"""s. A driver's messages can pause for 0.4 s whenever another ROS process starts or ends beside it."""
_NAMES_SHOWN = 12
_JOINT = "position of "
"""Starts the key of a joint's reading, since a camera may have a joint's name."""


def _age_limit(default: float, what: str, share: float = OVERDUE_SHARE) -> float:
    description = (
        f"s: the arm brakes while the newest {what} is older, or none has come for {share:g} of this"
    )
    return Field(default, gt=0, le=10, description=description)


class AgeLimits(Settings):
    max_camera_age: float = _age_limit(0.5, "frame")
    max_joint_age: float = _age_limit(0.5, "joint position or robot status")
    max_gripper_age: float = _age_limit(1.0, "finger position", OVERDUE_SHARE / 2)
    max_pause: float = Field(
        MAX_PAUSE,
        ge=0,
        le=10,
        description="s: an input that is older than both this and its own age limit aborts the goal",
    )
    max_observation_age: float = Field(
        5.0,
        gt=0,
        le=3600,
        description="s: a chunk that comes later after its observation is dropped, and PAV looks again",
    )


def camera_setting(camera: str) -> str:
    """The name of the setting that holds a camera's topic."""
    return f"{camera}_camera" if camera in CAMERAS else "`cameras`"


def _bad_image(camera: str, error: PavError) -> PavError:
    return PavError(f"The {camera} camera: {error.cause}", error.remedy, ErrorCode.BAD_IMAGE)


class _Reading(NamedTuple):
    value: Any
    stamp: int
    first_seen: int
    """When a message with this stamp first came."""
    last_timely: int | None
    """The stamp of the newest message, this one or an earlier one, that came within its age limit."""


class _Frame:
    """An image message, decoded at most once and by whichever thread needs it first."""

    def __init__(self, message: Any) -> None:
        self._message = message
        self._lock = threading.Lock()
        self._pictures: dict[Framing, Image] = {}

    def picture(self, framing: Framing) -> Image:
        with self._lock:
            if framing not in self._pictures:
                self._pictures[framing] = policy_image(self._message, framing)
            return self._pictures[framing]


class Sensors:
    def __init__(self, robot: Robot, limits: AgeLimits, *, refuse_frozen: bool = True) -> None:
        self.limits = limits
        self.clock = ControllerClock()
        """Whoever subscribes to the driver's speed scaling replaces it, and keeps it up to date."""
        self._refuse_frozen = refuse_frozen
        self._robot = robot
        names = robot.joint_names + [robot.hand.joint] * robot.has_hand
        self._keys = {name: _JOINT + name for name in names}
        self._joints, self._finger = list(self._keys.values()), _JOINT + robot.hand.joint
        """The joints' keys among the readings."""
        self._joint_limits = dict.fromkeys(self._joints, ("max_joint_age", limits.max_joint_age))
        self._joint_limits[self._finger] = "max_gripper_age", limits.max_gripper_age
        self._readings: dict[str, _Reading] = {}
        self._liveliness: dict[str, Liveliness] = defaultdict(Liveliness)
        self._malformed: dict[str, PavError] = {}
        """By camera, what is wrong with its newest message."""
        self._other_joints: dict[str, None] = {}
        self._unpaired = ""
        """What is wrong with the newest joint state, if its names and positions differ in number."""
        self.publishers: dict[str, int] = {}
        """By camera, how many nodes publish on its topic. Whoever subscribes keeps this up to date."""

    def see(self, camera: str, message: Any, stamp: int, now: int) -> None:
        """Keep an image message that came at `now`; it is decoded only if it comes to be used.

        A malformed one counts as missing, so that the arm brakes at once and not only at the next query.
        """
        try:
            check_layout(message)
        except PavError as error:
            self._malformed[camera] = _bad_image(camera, error)
            return
        self._malformed.pop(camera, None)
        self._keep(camera, _Frame(message), stamp, now)
        is_new = self._readings[camera].first_seen == now
        if self._refuse_frozen and is_new and self._readings.keys() >= set(self._joints):
            pose = np.array([self._readings[name].value for name in self._joints])
            self._liveliness[camera].see(message.data, pose, now)

    def measure(self, names: Sequence[str], positions: Sequence[float], stamp: int, now: int) -> None:
        """Merge a joint state message by name."""
        if len(names) != len(positions):  # Nothing says which joints were left out.
            self._unpaired = f"The joint states have {len(names)} names and {len(positions)} positions"
            return
        if self._robot.file.joints[0] in names:
            self._unpaired = ""
        for name, position in zip(names, positions, strict=True):
            if key := self._keys.get(name):
                self._keep(key, position, stamp, now)
            elif len(self._other_joints) < 10 * _NAMES_SHOWN:
                self._other_joints[name[:60]] = None

    def faults(
        self, now: int, cameras: Sequence[str] = CAMERAS, *, allow_pause: bool = True
    ) -> Iterator[PavError]:
        """What is missing, false or stale, joints first. With `allow_pause`, stale means past `max_pause`."""
        pause = self.limits.max_pause if allow_pause else 0
        if missing := [name for name in self._joints if name not in self._readings]:
            yield self._unpaired_fault() or self._lack(missing)
        for name in self._joints:
            if name not in missing:
                if self._is_stale(name, now, pause):
                    yield self._unpaired_fault() or self._staleness(
                        name, name, now, pause, ErrorCode.JOINTS_LOST
                    )
                if not math.isfinite(position := self._readings[name].value):
                    yield PavError(
                        f"The {name} is {position}",
                        "Check the arm's driver",
                        ErrorCode.JOINTS_FALSE,
                    )
        for camera in cameras:
            yield from self._camera_faults(camera, now, pause)

    def is_overdue(self, now: int, cameras: Sequence[str] = ()) -> bool:
        """Whether an input is so old, or has been silent for so long, that the arm must wait for it."""
        for name in (*self._joints, *cameras):
            if name not in self._readings:
                return True
            limit = self._age_limit(name)[1]
            share = OVERDUE_SHARE / 2 if name == self._finger else OVERDUE_SHARE
            if (
                self.silence(now, [name]) > share * limit
                or abs(now - self._readings[name].stamp) > limit * 1e9
            ):
                return True
        return self.clock.silence(now) > OVERDUE_SHARE * self.limits.max_joint_age

    def silence(self, now: int, names: Sequence[str]) -> float:
        """s since the last of these cameras or joints to fall silent was heard."""
        heard = [self._readings[name].first_seen if name in self._readings else 0 for name in names]
        return (now - min(heard, default=now)) / 1e9

    def all_since(self, time: int, cameras: Sequence[str]) -> bool:
        """Whether every reading was taken at `time` or later."""
        readings = [self._readings.get(name) for name in (*self._joints, *cameras)]
        return all(reading and reading.stamp >= time for reading in readings)

    @property
    def arm_stamp(self) -> int:
        """When the arm's joints were measured, once they all have been."""
        return min(self._readings[name].stamp for name in self._joints[: self._robot.joints])

    @property
    def arm_delay(self) -> float:
        """s from the stamp of the newest joint state to its arrival; negative if its clock is ahead."""
        reading = self._readings[self._joints[0]]
        return (reading.first_seen - reading.stamp) / 1e9

    def state(self, now: int, cameras: Sequence[str] = ()) -> Floats:
        """(J + 1,): joints in rad, then the gripper from 0 to 1. Raises at a fault of these or `cameras`."""
        for fault in self.faults(now, cameras):
            raise fault
        arm = [self._readings[name].value for name in self._joints[: self._robot.joints]]
        return np.array([*arm, self._robot.hand.closure(self.hand_position) if self._robot.has_hand else 0])

    @property
    def hand_position(self) -> float:
        """Of the hand's joint, once it has been measured."""
        return float(self._readings[self._finger].value)

    def observe(
        self, now: int, instruction: str, cameras: Sequence[str] = CAMERAS, framing: Framing = OPENPI_FRAMING
    ) -> Observation:
        state = self.state(now, cameras)
        images = {}
        for camera in cameras:
            try:
                images[camera] = self._readings[camera].value.picture(framing)
            except PavError as error:
                raise _bad_image(camera, error) from None
        return Observation(images, state, instruction, arm=self._robot)

    def prepare(self, cameras: Sequence[str], framing: Framing) -> None:
        """From any thread: decode the newest frames now, so that `observe` need not. It tells any fault."""
        for camera in cameras:
            with suppress(PavError):
                self._readings[camera].value.picture(framing)

    def _keep(self, name: str, value: Any, stamp: int, now: int) -> None:
        stamp = stamp or now  # A publisher that stamps nothing is judged by when its messages come.
        last = self._readings.get(name)
        first_seen = last.first_seen if last and last.stamp == stamp else now
        is_timely = abs(first_seen - stamp) <= self._age_limit(name)[1] * 1e9
        last_timely = stamp if is_timely else last.last_timely if last else None
        self._readings[name] = _Reading(value, stamp, first_seen, last_timely)

    def _age_limit(self, name: str) -> tuple[str, float]:
        """The setting that applies to a camera or joint, and its value in s."""
        return self._joint_limits.get(name) or ("max_camera_age", self.limits.max_camera_age)

    def _lack(self, missing: list[str]) -> PavError:
        cause = f"No position has come for {', '.join(key.removeprefix(_JOINT) for key in missing)}"
        remedy = "Start the arm's driver with its gripper, and check the joint state topic"
        if others := list(self._other_joints):
            cause += f"; the joint states name {', '.join(others[:_NAMES_SHOWN])}"
        if words := settings_for(others, self._robot.file):
            remedy = f"If that is this arm, set {words}"
        return PavError(cause, remedy, ErrorCode.JOINTS_LOST)

    def _unpaired_fault(self) -> PavError | None:
        if not self._unpaired:
            return None
        return PavError(
            f"{self._unpaired}, so they cannot be read",
            "A Franka that was launched without its hand does this: start the driver with load_gripper:=true",
            ErrorCode.JOINTS_LOST,
        )

    def _camera_faults(self, camera: str, now: int, pause: float) -> Iterator[PavError]:
        if (publishers := self.publishers.get(camera, 0)) > 1:
            yield PavError(
                f"The {camera} camera's topic has {publishers} publishers, whose pictures would be mixed",
                "Give each camera a topic of its own. ROS forgets a driver that was killed within 20 s",
                ErrorCode.BAD_IMAGE,
            )
        if camera not in self._readings:
            yield self._malformed.get(camera) or PavError(
                f"No frame has come from the {camera} camera",
                f"Start its driver, and check that {camera_setting(camera)} names its topic",
                ErrorCode.CAMERA_LOST,
            )
            return
        if self._is_stale(camera, now, pause):
            what = f"frame of the {camera} camera"
            yield self._malformed.get(camera) or self._staleness(
                camera, what, now, pause, ErrorCode.CAMERA_LOST
            )
        if seconds := self._liveliness[camera].frozen_for:
            yield PavError(
                f"The {camera} camera has repeated one frame for {seconds:.1f} s while the arm moved",
                "Restart its driver, and check its cable",
                ErrorCode.CAMERA_FROZEN,
            )

    def _is_stale(self, name: str, now: int, pause: float) -> bool:
        timely = self._readings[name].last_timely
        return timely is None or abs(now - timely) > max(self._age_limit(name)[1], pause) * 1e9

    def _staleness(self, name: str, what: str, now: int, pause: float, code: ErrorCode) -> PavError:
        reading = self._readings[name]
        setting, limit = self._age_limit(name)
        age = (now - reading.stamp) / 1e9
        delay = (reading.first_seen - reading.stamp) / 1e9
        if abs(delay) > limit:
            return PavError(
                f"The {what} is stamped {abs(delay):.2f} s {'behind' if delay > 0 else 'ahead of'} "
                f"this node's clock ({setting} is {limit} s): the clocks differ, or it is delayed",
                "Give all nodes the same use_sim_time, and synchronise the machines' clocks",
                ErrorCode.CLOCK_FAULT,
            )
        setting = "max_pause" if pause > limit else setting
        return PavError(
            f"The newest {what} is {age:.2f} s old ({setting} is {max(limit, pause):g} s)",
            "Check its driver and its connection",
            code,
        )
