"""Forward and inverse kinematics of a serial arm. Poses are (..., 4, 4) transforms in the base frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats

POSITION_TOLERANCE = 1e-3
"""m."""
ANGLE_TOLERANCE = 5e-3
"""rad. A pose that is missed by more than either is out of reach."""
_CONVERGED = 1e-5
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
    links: tuple[tuple[float, float, float], ...]
    """Modified Denavit-Hartenberg parameters of each joint: a (m), d (m), alpha (rad)."""
    reach: float
    """m along the last joint's axis, to the tool point."""
    twist: float
    """rad about that axis, to the tool's frame."""
    preferred: tuple[Floats, Floats]
    """rad: lower and upper ends, which inverse kinematics avoids where the pose leaves it a choice."""

    def position(self, joints: Floats) -> Floats:
        """(..., J) rad -> (..., 3) m: the tool point alone, which is quicker than its pose."""
        x, y, z = 0.0, 0.0, self.reach
        cosines, sines = np.cos(joints), np.sin(joints)
        for index, (a, d, alpha) in reversed(list(enumerate(self.links))):
            cos, sin = cosines[..., index], sines[..., index]
            x, y, z = cos * x - sin * y + a, sin * x + cos * y, z + d  # type: ignore[assignment]
            y, z = np.cos(alpha) * y - np.sin(alpha) * z, np.sin(alpha) * y + np.cos(alpha) * z
        return np.stack([x, y, z], axis=-1)

    def pose(self, joints: Floats) -> Floats:
        """(..., J) rad -> the tool's pose."""
        return self._frames(joints)[-1]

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
        lower, upper = self.preferred
        for _ in range(_ITERATIONS):
            error, jacobian = self._linearised(poses, joints)
            if np.abs(error).max() < _CONVERGED:
                break
            free = _least_step(jacobian, error, np.ones_like(joints))
            room = np.where(free > 0, upper - joints, joints - lower) - np.abs(free)
            step = _least_step(jacobian, error, np.clip(room / _MARGIN, 0.1, 1) ** 2)
            joints = joints + step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        distance, angle = np.linalg.norm(error.reshape(-1, 2, 3), axis=2).T
        return joints, (distance <= POSITION_TOLERANCE) & (angle <= ANGLE_TOLERANCE)

    def _linearised(self, poses: Floats, joints: Floats) -> tuple[Floats, Floats]:
        """What is left to go, (N, 6) in m and rad, and its Jacobian, (N, 6, J)."""
        *frames, tool = self._frames(joints)
        axes, origins = np.stack(frames, axis=1)[:, :, :3, 2:].transpose(3, 0, 1, 2)
        jacobian = np.concatenate([np.cross(axes, tool[:, None, :3, 3] - origins), axes], axis=2)
        turn = poses[:, :3, :3] @ tool[:, :3, :3].swapaxes(1, 2)
        sine = (turn - turn.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)] / 2
        size = np.linalg.norm(sine, axis=1, keepdims=True)
        angle = np.arctan2(size, (np.trace(turn, axis1=1, axis2=2)[:, None] - 1) / 2)
        # Half a turn has no sine to tell its axis; any axis starts the descent.
        axis = np.where(size > 1e-9, sine / np.maximum(size, 1e-9), tool[:, :3, 2])
        return np.hstack([poses[:, :3, 3] - tool[:, :3, 3], angle * axis]), jacobian.swapaxes(1, 2)

    def _frames(self, joints: Floats) -> list[Floats]:
        """The pose of each joint's frame, then the tool's."""
        a, d, alpha = np.array([*self.links, (0, self.reach, 0)]).T
        angles = np.concatenate([joints, np.full((*joints.shape[:-1], 1), self.twist)], axis=-1)
        cos, sin, along, across = np.cos(angles), np.sin(angles), np.cos(alpha), np.sin(alpha)
        links = np.zeros((*angles.shape, 4, 4))
        links[..., 0, 0], links[..., 0, 1], links[..., 0, 3], links[..., 3, 3] = cos, -sin, a, 1
        for row, (scale, rest) in ((1, (along, -across)), (2, (across, along))):
            links[..., row, 0], links[..., row, 1] = sin * scale, cos * scale
            links[..., row, 2], links[..., row, 3] = rest, rest * d
        frames: list[Floats] = [links[..., 0, :, :]]
        for index in range(1, angles.shape[-1]):
            frames.append(frames[-1] @ links[..., index, :, :])
        return frames


def _least_step(jacobian: Floats, error: Floats, ease: Floats) -> Floats:
    """(N, J): the step that removes `error` at the least sum of step^2 / `ease`."""
    eased = jacobian.swapaxes(1, 2) * ease[:, :, None]
    step: Floats = eased @ np.linalg.solve(jacobian @ eased + _DAMPING * np.eye(6), error[:, :, None])
    return step[:, :, 0]
