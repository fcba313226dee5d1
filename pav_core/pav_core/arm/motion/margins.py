"""Margins that keep the measured arm, and not only its command, within the limits.

A torque controller pulls the arm towards its command like a damped spring. After a change of speed v the arm
swings past its command by about v * T, and its own speed overshoots, where T is `Robot.compliance`. So the
command keeps below the speed limits, stops a little short of every position limit, and slows down near one.
An arm with T = 0 follows its command exactly and needs none of this.

The factors were set on the simulated Franka under its drivers' gains. `benchmarks/system/measured_arm.py`
checks them on other chunks.
"""

from dataclasses import replace

import numpy as np

from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats

LIMIT_SHARE = 0.95
"""The share of each velocity, acceleration and jerk limit that any command may use."""
_SPEED_RESERVE = 12.0
"""1/s: times T, the overshoot that is allowed for, as a share of the commanded speed."""
_BOX_MARGIN = 0.02
"""m/s: times T, how far the fingertips' targets stay inside the workspace."""
_JOINT_MARGIN = 0.4
"""rad/s: times T, how far the targets stay inside the joint limits."""
_SWING = 5.0
"""In units of T: the speed is at most the clearance divided by this time."""
_SETTLING = 10.0
"""In units of T: the time constant of slowing down, which lets an earlier swing die away."""
_COUPLING = 0.5
"""How much the fastest joint's motion counts for each other joint, which its inertia pulls along."""
_TAPER_SHARE = 0.8
"""A further reserve under a speed limit that falls towards a joint's end, since the arm brakes late."""
_CRAWL = 0.01
"""rad/s: keeps the time finite where a tapered limit allows no speed."""
_WRIST_LEVER = 0.15
"""m: counts joint motion that leaves the fingertips in place, since it shakes them too."""


def without_margins(robot: Robot) -> Robot:
    """The same arm under a stiff controller, such as the lock-step simulator's."""
    return replace(robot, file=robot.file.model_copy(update={"compliance": 0.0}))


def speed_share(robot: Robot) -> float:
    """The share of each velocity limit that a command may reach."""
    return LIMIT_SHARE / (1 + _SPEED_RESERVE * robot.compliance)


def box_margin(robot: Robot) -> float:
    """m."""
    return _BOX_MARGIN * robot.compliance


def joint_margin(robot: Robot) -> float:
    """rad."""
    return _JOINT_MARGIN * robot.compliance


def least_seconds(robot: Robot, path: Floats, box: Floats | None) -> Floats:
    """(n,) s that each piece of `path`, (n + 1, J) rad, must take at least, this near to the limits.

    `box` holds the workspace's lower and upper corner, (2, 3) m.
    """
    turns = np.abs(np.diff(path, axis=0))
    if not robot.compliance:
        return np.zeros(len(turns))
    felt = np.maximum(turns, _COUPLING * turns.max(axis=1, keepdims=True))
    room = np.maximum(np.minimum(path - robot.lower, robot.upper - path), joint_margin(robot))
    seconds = _seconds(felt, room, robot.compliance).max(axis=1)
    if taper := robot.taper:
        # Towards the nearer end, whichever way the joint moves: the swing reverses it.
        to_end = np.minimum(taper.ends[1] - path[1:], path[1:] - taper.ends[0])
        limits = np.sqrt(taper.gain * np.maximum(to_end, joint_margin(robot))) - taper.offset
        speeds = np.maximum(_TAPER_SHARE * speed_share(robot) * limits, _CRAWL)
        seconds = np.maximum(seconds, (felt / speeds).max(axis=1))
    if box is not None:
        tips = robot.chain.position(path)
        # From outside the box, the limit is that the fingertips go no further out.
        lower, upper = np.minimum(box[0], tips[0]), np.maximum(box[1], tips[0])
        clearance = np.maximum(np.minimum(tips - lower, upper - tips).min(axis=1), box_margin(robot))
        lengths = np.maximum(np.linalg.norm(np.diff(tips, axis=0), axis=1), _WRIST_LEVER * turns.max(axis=1))
        seconds = np.maximum(seconds, _seconds(lengths, clearance, robot.compliance))
    return np.asarray(seconds)


def _seconds(lengths: Floats, clearance: Floats, compliance: float) -> Floats:
    """The time for n pieces, given the clearance at their n + 1 ends. Further axes are independent.

    At distance s along the path, speed(s) = min over u >= s of clearance(u) / swing + (u - s) / settling.
    """
    gained = np.cumsum(lengths, axis=0) / (_SETTLING * compliance)
    allowed = np.minimum(clearance[:-1], clearance[1:]) / (_SWING * compliance)
    speeds: Floats = np.minimum.accumulate((allowed + gained)[::-1], axis=0)[::-1] - gained
    return lengths / speeds
