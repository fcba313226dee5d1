"""What PAV knows of an arm: its robot file, completed from its URDF."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pav_core.arm.robot.chain import Chain
from pav_core.arm.robot.robot_file import Hand, RobotFile, load_robot_file
from pav_core.arm.robot.urdf import Joint, Urdf, listed, read_urdf
from pav_core.records.arm_model import Point
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError

_HAND_SLACK = 0.02
"""The share of its range by which a hand's stated positions may pass the URDF's, as a rounded figure does."""


class SpeedTaper(NamedTuple):
    """Towards an end at distance d, a joint's speed is limited to sqrt(gain * d) - offset. Each is (J,)."""

    ends: tuple[Floats, Floats]
    """Lower and upper, in rad; they lie just outside the position limits."""
    gain: Floats
    offset: Floats


@dataclass(frozen=True, eq=False)
class Robot:
    """An arm of J joints. Limits are (J,), in rad and s, in the order of `joint_names`.

    Its states and actions are the J joints, then the gripper from 0 (open) to 1 (closed).
    """

    file: RobotFile
    urdf: Urdf
    """Only the joints that lead to the links that `file` names."""
    lower: Floats
    upper: Floats
    """Infinite for a continuous joint, as is `lower`."""
    velocity: Floats
    acceleration: Floats
    jerk: Floats
    taper: SpeedTaper | None
    chain: Chain
    """To the point between the fingertips."""
    flange: Chain | None

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def joint_names(self) -> list[str]:
        return list(self.file.joints)

    @property
    def joints(self) -> int:
        return len(self.lower)

    @property
    def base(self) -> str:
        return self.file.base

    @property
    def home(self) -> Floats:
        return np.array(self.file.home)

    @property
    def compliance(self) -> float:
        """s: how long the controller takes to correct an error. It sets the speed and clearance margins."""
        return self.file.compliance

    @property
    def hand(self) -> Hand:
        return self.file.hand

    @property
    def has_hand(self) -> bool:
        return self.hand.kind != "none"

    @property
    def columns(self) -> list[str]:
        return self.joint_names + ["gripper"] * self.has_hand

    def chain_to(self, point: Point) -> Chain:
        if chain := self.chain if point == "fingertips" else self.flange:
            return chain
        raise PavError(
            f"The policy's poses are those of the flange, and the robot file of {self.name} names none",
            "Add `flange: LINK` to that file",
        )

    def nearest(self, angles: Floats, reference: Floats) -> Floats:
        """`angles`, (..., J), with each continuous joint moved by whole turns to lie nearest `reference`."""
        if not (is_continuous := np.isinf(self.upper)).any():
            return angles
        return angles - 2 * np.pi * np.round((angles - reference) / (2 * np.pi)) * is_continuous

    def unwound(self, path: Floats, start: Floats) -> Floats:
        """`path`, (n, J), as it goes on from `start` where a continuous joint's angle wraps round."""
        if not (is_continuous := np.isinf(self.upper)).any():
            return path
        return np.where(is_continuous, np.unwrap(np.vstack([start, path]), axis=0)[1:], path)

    def check_inside(self, what: str, angles: Floats) -> None:
        """Refuse a pose, (J,) rad, that the user has given as `what`."""
        if len(angles) != self.joints:
            raise PavError(
                f"{what} has {len(angles)} values", f"Give one for each of {listed(self.joint_names)}"
            )
        for joint in np.flatnonzero((angles < self.lower) | (angles > self.upper)):
            raise PavError(
                f"{what} puts {self.joint_names[joint]} at {angles[joint]:g}, "
                f"outside {self.lower[joint]:g} to {self.upper[joint]:g} rad",
                "Give angles in rad, within the joints' limits",
            )

    @property
    def finger_joint(self) -> str:
        return self.hand.joint


def load_robot(robot: str, urdf: str | Path = "") -> Robot:
    """Without ROS: a shipped robot or a robot file, with the URDF file that it names or else `urdf`."""
    file = load_robot_file(robot)
    if not (urdf or file.urdf):
        raise PavError(
            f"The robot {file.name} takes its URDF from its driver, and there is none here",
            "Give a URDF file as `urdf`",
        )
    return build_robot(file, read_urdf(Path(urdf or file.urdf).expanduser()))


def build_robot(file: RobotFile, urdf: Urdf) -> Robot:
    """Raises unless the two agree, and give every limit."""
    joints = [urdf.joint(name) for name in file.joints]
    lower, upper = ranges = tuple(np.array([_range(joint, urdf) for joint in joints]).T.copy())
    stated = np.broadcast_to(file.velocity or np.inf, len(joints))
    velocity = np.minimum(stated, [joint.velocity or np.inf for joint in joints])
    if unlimited := [joint.name for joint, limit in zip(joints, velocity, strict=True) if np.isinf(limit)]:
        raise PavError(
            f"{urdf.source} gives no velocity limit for {listed(unlimited)}",
            "Add <limit velocity=...> there, or `velocity` to the robot file",
        )
    _check_hand(file.hand, urdf)
    links = [link for link in (file.base, file.fingertips, file.flange) if link]
    used = {joint.name: joint for link in links for joint in urdf.from_root(link)}
    chain = urdf.chain(file.base, file.fingertips, file.fingertip_offset, file.joints, ranges)
    flange = urdf.chain(file.base, file.flange, (0, 0, 0), file.joints, ranges) if file.flange else None
    taper = None
    if given := file.taper:
        ends = np.array(given.lower), np.array(given.upper)
        taper = SpeedTaper(ends, np.array(given.gain), np.array(given.offset))
    robot = Robot(
        file=file,
        urdf=Urdf(urdf.source, tuple(used.values())),
        lower=lower,
        upper=upper,
        velocity=velocity,
        acceleration=np.resize(file.acceleration, len(joints)),
        jerk=np.resize(file.jerk, len(joints)),
        taper=taper,
        chain=chain,
        flange=flange,
    )
    robot.check_inside(f"The home of {file.name}", robot.home)
    return robot


def _range(joint: Joint, urdf: Urdf) -> tuple[float, float]:
    if joint.type == "continuous":
        return -np.inf, np.inf
    if joint.type != "revolute":  # The safety limits are angles, and would let a rail leap by 35 cm.
        turning = [other.name for other in urdf.joints if other.type in ("revolute", "continuous")]
        raise PavError(
            f"In {urdf.source}, {joint.name} is {joint.type}, and PAV drives only joints that turn",
            f"Choose from {listed(turning)}",
        )
    if not joint.range:
        raise PavError(
            f"{urdf.source} gives no position limits for {joint.name}",
            "Add <limit lower=... upper=...> there, or make the joint continuous",
        )
    return joint.range


def _check_hand(hand: Hand, urdf: Urdf) -> None:
    """A hand with a driver of its own need not be in the arm's URDF."""
    for lower, upper in (joint.range for joint in urdf.joints if joint.name == hand.joint and joint.range):
        slack = _HAND_SLACK * (upper - lower)
        if not all(lower - slack <= position <= upper + slack for position in (hand.open, hand.closed)):
            raise PavError(
                f"The hand is open at {hand.open:g} and closed at {hand.closed:g}, but in {urdf.source} "
                f"{hand.joint} moves from {lower:g} to {upper:g}",
                "Give that joint's own positions",
            )
