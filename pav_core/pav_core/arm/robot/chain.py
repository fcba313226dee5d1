"""Forward and inverse kinematics of a serial arm. Poses are (..., 4, 4) transforms in the base frame."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from operator import add

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats

POSITION_TOLERANCE = 1e-3
"""m."""
ANGLE_TOLERANCE = 5e-3
"""rad. A pose that is missed by more than either is out of reach."""
SHORT_ARM_ANGLE_TOLERANCE = 0.15
"""rad, for an arm of under six joints. It cannot take every orientation, so it takes the nearest."""
_SHORT_ARM_WEIGHT = 0.02
"""m of position that such an arm weighs as much as one rad of orientation."""
_CONVERGED = 1e-5
_STUCK = 1e-7
"""rad: after so small a step, no better solution is near."""
_ITERATIONS = 40
_BATCH = 10
"""Poses that are solved together, from the solution before them."""
_DAMPING = 1e-5
_LONGEST_STEP = 0.3
"""rad an iteration, over which the Jacobian still holds."""
_MARGIN = 0.3
"""rad from the end of its range, where a joint starts to leave the work to the others."""


@dataclass(frozen=True, eq=False)
class Chain:
    """J revolute joints, from the base outwards.

    Joint i turns about the z axis of its own frame. A point p of that frame lies at
    `turns[i] @ (Rz(angle) @ p + shifts[i])` in the frame before it.
    """

    turns: Floats
    """(J, 3, 3)."""
    shifts: Floats
    """(J, 3) m."""
    tool: Floats
    """(4, 4): the tool's pose in the last joint's frame."""
    columns: tuple[int, ...]
    """Where each joint's angle stands in an array of joints."""
    ranges: tuple[Floats, Floats]
    """(J,) rad: lower and upper ends, which inverse kinematics avoids where the pose leaves it a choice."""

    def position(self, joints: Floats) -> Floats:
        """(..., J) rad -> (..., 3) m: the tool point alone, which is quicker than its pose."""
        x, y, z = self.tool[:3, 3].tolist()
        cosines, sines = np.cos(joints, dtype=np.float64), np.sin(joints, dtype=np.float64)
        for column, turn, shift in self._inwards:
            cos, sin = cosines[..., column], sines[..., column]
            point = cos * x - sin * y + shift[0], sin * x + cos * y + shift[1], z + shift[2]
            x, y, z = (reduce(add, (factor * point[axis] for axis, factor in row)) for row in turn)
        return np.stack(np.broadcast_arrays(x, y, z), axis=-1)

    def pose(self, joints: Floats) -> Floats:
        """(..., J) rad -> the tool's pose."""
        return self._frames(joints)[-1]

    def points(self, joints: Floats) -> Floats:
        """(..., J) rad -> (..., J + 2, 3) m: the base, each joint's origin and the tool point."""
        origins = [frame[..., :3, 3] for frame in self._frames(joints)]
        return np.stack([np.zeros_like(origins[0]), *origins], axis=-2)

    def solve(self, poses: Floats, start: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Joints, (H, J), that take the tool through H poses with little motion from `start`, (J,).

        Also gives which poses were reached, (H,). None after the batch of the first miss is tried.
        """
        path, reached = np.tile(start, (len(poses), 1)).astype(np.float64), np.zeros(len(poses), bool)
        for first in range(0, len(poses), _BATCH):
            batch = slice(first, first + _BATCH)
            path[batch] = path[max(first - 1, 0)]
            path[batch], reached[batch] = self._descend(poses[batch], path[batch])
            if not reached[batch].all():
                break
        return path, reached

    def _descend(self, poses: Floats, joints: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Damped least squares, in which a joint that heads for an end of its range weighs more."""
        lower, upper = self.ranges
        is_short = len(self.columns) < 6
        weights = np.repeat([1, _SHORT_ARM_WEIGHT if is_short else 1], 3)
        for _ in range(_ITERATIONS):
            miss, jacobian = self._linearised(poses, joints)
            if np.abs(miss).max() < _CONVERGED:
                break
            error, jacobian = miss * weights, jacobian * weights[:, None]
            free = _least_step(jacobian, error, np.ones_like(joints))
            room = np.where(free > 0, upper - joints, joints - lower) - np.abs(free)
            step = _least_step(jacobian, error, np.clip(room / _MARGIN, 0.1, 1) ** 2)
            if np.abs(step).max() < _STUCK:
                break
            joints = joints + step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        distance, angle = np.linalg.norm(miss.reshape(-1, 2, 3), axis=2).T
        allowed = SHORT_ARM_ANGLE_TOLERANCE if is_short else ANGLE_TOLERANCE
        return joints, (distance <= POSITION_TOLERANCE) & (angle <= allowed)

    def _linearised(self, poses: Floats, joints: Floats) -> tuple[Floats, Floats]:
        """What is left to go, (N, 6) in m and rad, and its Jacobian, (N, 6, J)."""
        *frames, tool = self._frames(joints)
        axes, origins = np.stack(frames, axis=1)[:, :, :3, 2:].transpose(3, 0, 1, 2)
        jacobian = np.concatenate([np.cross(axes, tool[:, None, :3, 3] - origins), axes], axis=2)
        jacobian = jacobian[:, np.argsort(self.columns)]
        turn = poses[:, :3, :3] @ tool[:, :3, :3].swapaxes(1, 2)
        sine = (turn - turn.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / 2
        size = np.linalg.norm(sine, axis=1, keepdims=True)
        angle = np.arctan2(size, (np.trace(turn, axis1=1, axis2=2)[:, None] - 1) / 2)
        # Half a turn has no sine to tell its axis; any axis starts the descent.
        axis = np.where(size > 1e-9, sine / np.maximum(size, 1e-9), tool[:, :3, 2])
        return np.hstack([poses[:, :3, 3] - tool[:, :3, 3], angle * axis]), jacobian.swapaxes(1, 2)

    def _frames(self, joints: Floats) -> list[Floats]:
        """The pose of each joint's frame, then the tool's."""
        angles = joints[..., list(self.columns)]
        links = np.zeros((*angles.shape, 4, 4))
        links[..., 0, 0] = links[..., 1, 1] = np.cos(angles)
        links[..., 1, 0], links[..., 0, 1] = np.sin(angles), -np.sin(angles)
        links[..., 2, 2] = links[..., 3, 3] = 1
        links[..., :3, 3] = self.shifts
        links[..., :3, :] = self.turns @ links[..., :3, :]
        return list(accumulate([*np.moveaxis(links, -3, 0), self.tool], np.matmul))

    @cached_property
    def _inwards(self) -> list[tuple[int, list[list[tuple[int, float]]], list[float]]]:
        """Each joint's column, turn and shift, the last joint first. A turn lists only its non-zero terms."""
        turns = [
            [[term for term in enumerate(row) if term[1]] for row in turn] for turn in self.turns.tolist()
        ]
        return list(zip(self.columns, turns, self.shifts.tolist(), strict=True))[::-1]


def _least_step(jacobian: Floats, error: Floats, ease: Floats) -> Floats:
    """(N, J): the step that removes `error` at the least sum of step^2 / `ease`."""
    eased = jacobian.swapaxes(1, 2) * ease[:, :, None]
    step: Floats = eased @ np.linalg.solve(jacobian @ eased + _DAMPING * np.eye(6), error[:, :, None])
    return step[:, :, 0]
