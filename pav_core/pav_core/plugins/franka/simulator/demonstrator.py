"""A scripted operator who knows where the objects are. The built-in policy learns from its plans.

It has no memory: a plan depends only on the arm, the objects and the operator's style at that moment.
Everything is batched over N frames. Lengths are in m.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.arm.robot.franka import ARM_JOINTS, GRIPPER_WIDTH
from pav_core.arm.robot.kinematics import DH_PARAMETERS, FINGERTIP_OFFSET, FLANGE_OFFSET, fingertip_position
from pav_core.plugins.franka.simulator.franka import GRIPPER_SPEED
from pav_core.plugins.franka.simulator.scenes import CUBE_SIZE
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE

Flags = NDArray[np.bool_]
Habit = Callable[[Floats, Floats, Floats], tuple[Floats, Flags, Flags]]
"""From the fingertip, the hand's width and the cube to a move, whether to close, and whether it is held."""

_FAST, _SLOW = 0.18 / CONTROL_RATE, 0.05 / CONTROL_RATE
_HOVER = 0.06
_LEAD_STEPS = 1
"""The arm trails its targets, so a plan starts this far ahead of it."""
_UP = np.array([0, 0, 1.0])


class Style(NamedTuple):
    pace: Floats
    """(N,): speed, as a share of the usual one."""
    aim: Floats
    """(N, 2, 3): how far the operator misjudges the object's place and its goal."""

    @classmethod
    def draw(cls, rng: np.random.Generator, frames: int, aim_error: float) -> "Style":
        return cls(rng.uniform(0.85, 1.15, frames), rng.normal(0, aim_error, (frames, 2, 3)) * [1, 1, 0.3])


def plan(task: str, states: Floats, landmarks: Floats, style: Style, steps: int) -> Floats:
    """(N, steps, 8) joint targets and gripper, from `states`, (N, 8), and `Scene.landmarks`, (N, 2, 3)."""
    return play(states, landmarks[:, 0], habit(task == "press_button", landmarks[:, 1], style), steps)


def habit(presses: bool, goal: Floats, style: Style) -> Habit:
    """The way to press a button at `goal`, (N, 3), or else to put the cube there."""
    goal = goal + style.aim[:, 1]

    def press(tip: Floats, width: Floats, cube: Floats) -> tuple[Floats, Flags, Flags]:
        close = np.ones(len(tip), dtype=bool)
        return _approach(tip, goal - 0.002 * _UP, style.pace), close, ~close

    return press if presses else partial(_pick_and_place, goal=goal, style=style)


def play(states: Floats, cube: Floats, step: Habit, steps: int) -> Floats:
    """(N, steps, 8): the targets that `step` leads to, with the hand and the cube moved as it imagines."""
    tip = start = fingertip_position(states[:, :ARM_JOINTS])
    width = GRIPPER_WIDTH * (1 - states[:, ARM_JOINTS])
    tips, grips = [], []
    for _ in range(_LEAD_STEPS + steps):
        move, close, held = step(tip, width, cube)
        cube = cube + move * held[:, None]
        narrowest = np.where(_between_fingers(tip, cube), np.minimum(width, CUBE_SIZE), 0)
        width = np.clip(
            width + np.where(close, -1, 1) * GRIPPER_SPEED / CONTROL_RATE, narrowest, GRIPPER_WIDTH
        )
        tip = tip + move
        tips.append(tip)
        grips.append(close)
    joints = top_down_joints(np.stack(tips[_LEAD_STEPS:], axis=1))
    # A hand that is not quite upright is straightened over the first steps.
    tilt = states[:, :ARM_JOINTS] - top_down_joints(start)
    joints += tilt[:, None] * 0.7 ** np.arange(1, steps + 1)[:, None]
    return np.concatenate([joints, np.stack(grips[:steps], axis=1)[..., None]], axis=-1)


def _between_fingers(tip: Floats, cube: Floats) -> Flags:
    return np.asarray((np.abs(cube - tip) < CUBE_SIZE / 2).all(axis=-1))


def _pick_and_place(
    tip: Floats, width: Floats, cube: Floats, goal: Floats, style: Style
) -> tuple[Floats, Flags, Flags]:
    around = _between_fingers(tip, cube)
    gripped = around & (width < CUBE_SIZE + 0.003)
    to_goal = goal + 0.003 * _UP - cube
    # Once the fingers have begun to open or to close, they go on.
    slack = np.where(gripped, 0.003, 0.025)
    delivered = (np.linalg.norm(to_goal[:, :2], axis=-1) < slack) & (np.abs(to_goal[:, 2]) < slack)
    held = gripped & ~delivered
    grasp = cube + style.aim[:, 0]
    closing = around & (width < GRIPPER_WIDTH - 0.004)
    close = ~delivered & (closing | (np.linalg.norm(grasp - tip, axis=-1) < 0.004))
    move = _approach(tip, np.where(held[:, None], tip + to_goal, grasp), style.pace)
    blocked = ~around & (width < GRIPPER_WIDTH - 0.015) & (tip[:, 2] < cube[:, 2] + _HOVER)
    move[blocked | delivered] = _SLOW * _UP
    move[(closing & ~gripped & ~delivered) | (delivered & (width < GRIPPER_WIDTH - 0.015))] = 0
    return move, close, held


def _approach(tip: Floats, goal: Floats, pace: Floats) -> Floats:
    """A step, (N, 3), down a funnel: stay above `goal` until over it, and slow down near it."""
    across, down = (goal - tip)[:, :2], (goal - tip)[:, 2]
    distance = np.linalg.norm(across, axis=-1)
    rise = down + np.clip(4 * (distance - 0.003), 0, _HOVER)
    # Rise first, when the goal is far and the hand low.
    across = (
        across
        * np.clip(1 - (rise - 0.02) / 0.04, 0.1, 1)[:, None]
        * np.minimum(1, 0.5 + distance / 0.1)[:, None]
    )
    step = np.column_stack([across, rise])
    speed = pace * np.clip(0.14 * np.linalg.norm(goal - tip, axis=-1), _SLOW, _FAST)
    return step * np.minimum(1, speed / np.maximum(np.linalg.norm(step, axis=-1), 1e-9))[:, None]  # type: ignore[no-any-return]


def top_down_joints(tip: Floats) -> Floats:
    """(..., 3) -> (..., 7) rad: the hand points down, turned as at home, and the arm lies in one plane."""
    shoulder, upper, fore = (DH_PARAMETERS[joint][1] for joint in (0, 2, 4))
    elbow, wrist = DH_PARAMETERS[3][0], DH_PARAMETERS[6][0]
    out = np.hypot(tip[..., 0], tip[..., 1]) - wrist
    up = tip[..., 2] + FLANGE_OFFSET + FINGERTIP_OFFSET - shoulder
    a, b, c = np.hypot(upper, elbow), np.hypot(fore, elbow), np.hypot(out, up)
    lean = np.arctan2(out, up)
    upper_lean = lean - np.arccos(np.clip((a**2 + c**2 - b**2) / (2 * a * c), -1, 1))
    fore_lean = lean + np.arccos(np.clip((b**2 + c**2 - a**2) / (2 * b * c), -1, 1))
    q1 = np.arctan2(tip[..., 1], tip[..., 0])
    q2 = upper_lean - np.arctan2(elbow, upper)
    q6 = fore_lean + np.arctan2(elbow, fore)
    return np.stack([q1, q2, 0 * q1, q2 - q6, 0 * q1, q6, q1 + np.pi / 4], axis=-1)
