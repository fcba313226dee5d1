"""The part of a chunk that is to be executed, laid out tick by tick."""

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.robot.franka import ARM_JOINTS


class Prefix:
    """At full speed each action takes one tick. Slower, ticks also fall between the actions."""

    def __init__(self, actions: Floats, start: Floats, speed_scale: float) -> None:
        """`actions` is (h, 8), and the path leads to the first of them from `start`, (7,) rad."""
        steps = len(actions)
        progress = np.minimum(np.round(np.arange(1, steps / speed_scale + 1) * speed_scale, 9), steps)
        path = np.vstack([start, actions[:, :ARM_JOINTS]])
        self.targets: Floats = np.column_stack([np.interp(progress, range(steps + 1), row) for row in path.T])
        """(ticks left, 7) rad."""
        self._actions = actions
        self._completes = np.diff(np.floor(progress), prepend=0) > 0

    def __len__(self) -> int:
        """Ticks left."""
        return len(self.targets)

    def advance(self) -> Floats | None:
        """Spend a tick. Returns the action, (8,), that it completes, if any."""
        completes = self._completes[0]
        self.targets, self._completes = self.targets[1:], self._completes[1:]
        if not completes:
            return None
        action, self._actions = self._actions[0], self._actions[1:]
        return action


JOINING_STEPS = 6


def joined(actions: Floats, passed: int, commanded: Floats, just_gripped: float | None) -> Floats:
    """A chunk, (H, 8), after its first `passed` actions, bent to go on from `commanded`, (7,).

    `just_gripped` is a gripper command given since the observation. A chunk that gives it a little later
    must not undo it meanwhile.
    """
    rest = actions[passed:].astype(np.float64)
    fading = np.maximum(1 - np.arange(1, len(rest) + 1) / JOINING_STEPS, 0)
    rest[:, :ARM_JOINTS] += fading[:, None] * (commanded - actions[passed - 1, :ARM_JOINTS])
    if just_gripped is not None:
        rest[:JOINING_STEPS, ARM_JOINTS] = just_gripped
    return rest
