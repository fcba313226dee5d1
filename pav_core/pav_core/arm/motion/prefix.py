"""The part of a chunk that is to be executed, laid out tick by tick."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pav_core.arm.motion.spline import Pace
from pav_core.records.arrays import Floats

CELLS = 8
"""Pieces of an action's path, each with a speed of its own."""


class Prefix:
    """At full speed each action takes one tick. Slower, ticks also fall between the actions."""

    def __init__(
        self,
        actions: Floats,
        start: Floats,
        speed_scale: float,
        pace: Pace | None = None,
        lingering: tuple[int, int] = (0, 0),
        least_ticks: Callable[[Floats], Floats] | None = None,
    ) -> None:
        """`actions` is (h, J + 1), and the path leads to the first of them from `start`, (J,) rad.

        A path that is too fast for `pace` stays the same, and takes more ticks. So does one that is too fast
        for `least_ticks`, which gives the time for each piece between n + 1 poses. `lingering` is (n, t):
        the last n actions take at least t ticks.
        """
        steps = len(actions)
        path = np.vstack([start, actions[:, :-1]])
        strides = np.diff(path, axis=0)
        usual = 1 / (CELLS * speed_scale)
        ticks_a_cell = np.full(steps * CELLS, usual)
        if least_ticks:
            ticks_a_cell = np.maximum(ticks_a_cell, least_ticks(in_cells(path)))
        if pace and ((np.abs(strides) * speed_scale > pace.stride).any() or ticks_a_cell.max() > usual):
            progress = _stretched(strides, actions[:, -1] > 0.5, ticks_a_cell, pace)
        else:
            progress = np.arange(1, steps / speed_scale + 1) * speed_scale
        progress = np.minimum(np.round(progress, 9), steps)
        last_actions, ticks = lingering
        if len(progress) - len(head := progress[progress <= steps - last_actions]) < ticks:
            progress = np.append(head, np.linspace(head.max(initial=0), steps, ticks + 1)[1:].round(9))
        self.targets: Floats = _poses_at(progress, path)
        """(ticks left, J) rad."""
        self.actions = actions
        """Those that are left."""
        self._completes = np.diff(np.floor(progress), prepend=0) > 0

    def __len__(self) -> int:
        """Ticks left."""
        return len(self.targets)

    def ticks_before(self, action: int) -> int:
        """Ticks before the one that completes `actions[action]`."""
        return int(np.flatnonzero(self._completes)[action])

    def advance(self) -> Floats | None:
        """Spend a tick. Returns the action, (J + 1,), that it completes, if any."""
        completes = self._completes[0]
        self.targets, self._completes = self.targets[1:], self._completes[1:]
        if not completes:
            return None
        action, self.actions = self.actions[0], self.actions[1:]
        return action


def in_cells(path: Floats) -> Floats:
    """(h + 1, J) -> (h * CELLS + 1, J): the same path, with the poses between the actions."""
    return _poses_at(np.arange((len(path) - 1) * CELLS + 1) / CELLS, path)


def _poses_at(progress: Floats, path: Floats) -> Floats:
    """(n, J): the poses after so many actions, (n,), along `path`, (h + 1, J)."""
    return np.column_stack([np.interp(progress, np.arange(len(path)), joint) for joint in path.T])


def _stretched(strides: Floats, closed: NDArray[np.bool_], least_ticks: Floats, pace: Pace) -> Floats:
    """Actions done after each tick, if no joint is to fall behind.

    `strides` is (h, J) rad, `closed` is (h,), and `least_ticks` holds the least time for each cell.
    """
    cells = np.repeat(np.abs(strides) / CELLS, CELLS, axis=0)
    ticks = np.maximum((cells / pace.stride).max(axis=1), least_ticks)
    # In these lengths the greatest acceleration is 1, so speed^2 changes by at most twice the way.
    lengths = (cells / pace.change).max(axis=1)
    way, squares = 2 * np.cumsum(lengths) - lengths, (lengths / ticks) ** 2
    # Actions a tick at each corner of the path. The arm is at rest at both ends, and where the hand acts.
    corners = np.pad(1 / np.maximum((np.abs(np.diff(strides, axis=0)) / pace.change).max(axis=1), 1), 1)
    corners[2:][closed[1:] != closed[:-1]] = 0
    for first, rates in ((0, corners[:-1]), (CELLS - 1, corners[1:])):
        near = slice(first, None, CELLS)
        squares[near] = np.minimum(squares[near], (rates * CELLS * lengths[near]) ** 2 + lengths[near])
    squares = np.minimum.accumulate(squares - way) + way
    squares = np.minimum.accumulate((squares + way)[::-1])[::-1] - way
    speeds = np.sqrt(np.maximum(squares, lengths))
    ticks = np.maximum(ticks, lengths / np.maximum(speeds, 1e-12))
    times = np.concatenate([[0], np.cumsum(ticks)])
    return np.interp(np.arange(1, np.ceil(times[-1]) + 1), times, np.arange(len(times)) / CELLS)


JOINING_STEPS = 6
_JOINING_STRIDE = 0.01
"""rad a step. A small gap to the side is closed sooner, as it is the correction that the new look brought."""


def joined(actions: Floats, passed: int, commanded: Floats, just_gripped: float | None) -> Floats:
    """A chunk, (H, J + 1), after its first `passed` actions, bent to go on from `commanded`, (J,).

    `just_gripped` is a gripper command given since the observation. A chunk that gives it a little later
    must not undo it meanwhile.
    """
    rest = actions[passed:].astype(np.float64)
    gap = commanded - actions[passed - 1, :-1]
    # An arm trails its command, which is thus ahead of the chunk. Giving that up fast would pull it back.
    heading = rest[0, :-1] - actions[passed - 1, :-1]
    ahead = heading * max(float(gap @ heading), 0) / max(float(heading @ heading), 1e-12)
    aside = gap - ahead
    quickly = np.clip(np.abs(aside).max() / _JOINING_STRIDE, 2, JOINING_STEPS)
    for part, steps in ((ahead, JOINING_STEPS), (aside, quickly)):
        rest[:, :-1] += np.maximum(1 - np.arange(1, len(rest) + 1) / steps, 0)[:, None] * part
    if just_gripped is not None:
        rest[:JOINING_STEPS, -1] = just_gripped
    return rest
