"""A first robot file, from what a running driver shows.

What no driver shows is left empty, so that the file moves nothing until its user has filled it in.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pav_core.arm.robot.urdf import Urdf, listed
from pav_core.records.errors import PavError

_LIKE_A_HAND = re.compile("grip|finger|jaw|knuckle|hand", re.IGNORECASE)


class Controller(NamedTuple):
    """An active one."""

    name: str
    type: str
    joints: Sequence[str]

    @property
    def plays_trajectories(self) -> bool:
        return self.type.endswith("JointTrajectoryController")


def draft(
    urdf: Urdf, controllers: Sequence[Controller], positions: Mapping[str, float], speed_scaling: str
) -> str:
    """`positions` are the measured joints, and `speed_scaling` is the driver's topic for that, or empty."""
    players = [one for one in controllers if one.plays_trajectories and _arm_joints(one)]
    if not players:
        raise PavError(
            "No trajectory controller of an arm is active",
            f"Activate one. Those that are active are {listed(one.name for one in controllers)}",
        )
    arm = max(players, key=lambda one: len(one.joints))
    joints = sorted(_arm_joints(arm), key=lambda name: len(urdf.from_root(urdf.joint(name).child)))
    if silent := [name for name in joints if name not in positions]:
        raise PavError(
            f"The joint states lack {listed(silent)}, and name {listed(positions)}",
            "Activate the driver's joint_state_broadcaster",
        )
    first, last = urdf.joint(joints[0]), urdf.joint(joints[-1])
    fixed = [first.parent, *(joint.parent for joint in reversed(urdf.from_root(first.parent)))]
    others = [one.name for one in players if one is not arm]
    lines = [
        "# A draft. Fill in each empty value, and check the others against docs/arms.md.",
        f"controller: {arm.name}" + (f"  # Also active: {_comment(others)}" if others else ""),
        f"joints: {json.dumps(joints)}  # Put them in the order of the policy's columns.",
        f"base: {json.dumps('base_link' if 'base_link' in fixed else first.parent)}",
        f"fingertips:  # The link between the fingertips, one of {_comment(_fixed_to(last.child, urdf))}",
        "fingertip_offset: [0, 0, 0]  # m from that link to the fingertips, along its axes.",
        *_hand(urdf, controllers),
        f"home: {[round(positions[name], 4) for name in joints]}  # Where the arm stood.",
        "acceleration:  # rad/s², from the maker's data or the robot's MoveIt configuration.",
        "jerk:  # rad/s³. If the maker states none, write 200 times the acceleration.",
    ]
    if unlimited := [name for name in joints if not urdf.joint(name).velocity]:
        lines.append(f"velocity:  # rad/s. The URDF gives none for {_comment(unlimited)}")
    if speed_scaling:
        lines.append(f"speed_scaling: {speed_scaling}")
    return "\n".join(lines) + "\n"


def _arm_joints(controller: Controller) -> list[str]:
    return [name for name in controller.joints if not _LIKE_A_HAND.search(name)]


def _hand(urdf: Urdf, controllers: Sequence[Controller]) -> list[str]:
    hands = [("gripper_action", one, one.joints) for one in controllers if "GripperAction" in one.type]
    hands += [
        ("trajectory", one, list(filter(_LIKE_A_HAND.search, one.joints)))
        for one in controllers
        if one.plays_trajectories
    ]
    for kind, controller, joints in hands:
        for name in joints:
            ends = next((joint.range for joint in urdf.joints if joint.name == name), None)
            hint = f" It moves from {ends[0]:g} to {ends[1]:g}." if ends else ""
            return [
                "hand:",
                f"  kind: {kind}",
                f"  controller: {controller.name}",
                f"  joint: {json.dumps(name)}",
                f"  open:  # That joint's position when the hand is open.{hint}",
                "  closed:  # Its position when the hand is closed.",
            ]
    return ["hand:  # No hand's controller is active. Write `none` if the arm has no hand."]


def _fixed_to(link: str, urdf: Urdf) -> list[str]:
    """`link`, and the links beyond it that no further joint moves."""
    links = [link]
    for parent in links:
        fixed = (joint for joint in urdf.joints if joint.parent == parent and joint.type == "fixed")
        links += [joint.child for joint in fixed if joint.child not in links]
    return links


def _comment(names: Sequence[str]) -> str:
    return " ".join(listed(names).split())
