"""How far and how fast a chunk moves, whether its actions are positions or rates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import leading_axes

_SAMPLED_QUERIES = 3000
_STATE_COMPONENTS = 16


@dataclass(frozen=True)
class MotionScale:
    is_rate: NDArray[np.bool_]
    """(A,): whether a column says how much to move, and not where to."""
    displacement_scale: Floats
    """(A,): makes the usual way of the baseline's prefix 2 long, so that its mean step has come 1."""
    action_scale: Floats
    """(A,)."""
    usual: Floats
    """(2,): a block's usual speed, and the largest change of one action in a block that is still usual."""

    @classmethod
    def fit(cls, queries: Queries, baseline: int, rng: np.random.Generator) -> "MotionScale":
        stride, is_rate = queries.stride, _rates(queries, rng)
        chunks = queries.chunks[rng.permutation(len(queries.chunks))[:_SAMPLED_QUERIES]]
        displacements = _displacements(chunks, is_rate)
        moves = np.abs(_in_blocks(displacements, stride).sum(axis=2)).reshape(-1, len(is_rate))
        # A column that seldom moves, and then far, as a gripper does, says little about the way.
        power = np.square(moves).mean(axis=0)
        scale = np.median(moves, axis=0) / np.maximum(power, 0.3 * np.median(power) + 1e-12)
        scale *= 2 / (
            np.linalg.norm(scale * displacements[:, min(baseline, displacements.shape[1] - 1)], axis=1).mean()
            + 1e-9
        )
        spread = chunks.std(axis=(0, 1))
        spread = np.maximum(spread, 0.1 * np.median(spread) + 1e-6)
        speeds, jumps = _speeds(scale * displacements, stride), _jumps(chunks / spread, stride)
        usual = np.array([np.median(speeds[:, :2]), np.quantile(jumps[:, :2], 0.8)], np.float32) + 1e-9
        return cls(is_rate, scale.astype(np.float32), spread, usual)

    def displacements(self, chunks: Floats) -> Floats:
        """(N, H, A): how far each chunk has come when it gives each action."""
        return self.displacement_scale * _displacements(chunks, self.is_rate)

    def phases(self, chunks: Floats, stride: int) -> Floats:
        """(N, 2, K): how far each block is a slow one, and one that changes sharply or comes just before."""
        sharp = np.clip(_jumps(chunks / self.action_scale, stride) / self.usual[1] - 1, 0, 1)
        sharp[:, :-1] = np.maximum(sharp[:, :-1], sharp[:, 1:])
        return np.stack([np.exp(-_speeds(self.displacements(chunks), stride) / self.usual[0]), sharp], axis=1)


def _rates(queries: Queries, rng: np.random.Generator) -> NDArray[np.bool_]:
    """The columns whose sum over a prefix follows the change of the state better than their change does."""
    steps = np.diff(queries.step)
    rows = np.flatnonzero((np.diff(queries.episode) == 0) & (steps < queries.chunk_length))
    if not len(rows := rng.permutation(rows)[:_SAMPLED_QUERIES]):
        return np.zeros(queries.chunks.shape[2], bool)
    changes = queries.states[rows + 1] - queries.states[rows]
    changes = changes @ leading_axes(changes, _STATE_COMPONENTS, rng)[1]

    def unexplained(is_rate: bool) -> Floats:
        displacements = _displacements(queries.chunks[rows], np.array(is_rate))[
            np.arange(len(rows)), steps[rows]
        ]
        errors = displacements - changes @ np.linalg.lstsq(changes, displacements, rcond=None)[0]
        shares: Floats = np.square(errors).sum(axis=0) / (np.square(displacements).sum(axis=0) + 1e-12)
        return shares

    return unexplained(is_rate=True) < unexplained(is_rate=False)


def _displacements(chunks: Floats, is_rate: NDArray[np.bool_]) -> Floats:
    return np.where(is_rate, chunks.cumsum(axis=1) - chunks, chunks - chunks[:, :1])


def _speeds(displacements: Floats, stride: int) -> Floats:
    speeds: Floats = np.linalg.norm(_in_blocks(displacements, stride).mean(axis=2), axis=-1)
    return speeds


def _jumps(chunks: Floats, stride: int) -> Floats:
    jumps: Floats = np.abs(_in_blocks(chunks, stride)).max(axis=(2, 3))
    return jumps


def _in_blocks(values: Floats, stride: int) -> Floats:
    """(N, K, stride, A): the change with each step. Past the end, the last change holds."""
    count, length, width = values.shape
    steps = np.minimum(np.arange(block_count(length, stride) * stride) + 1, length - 1)
    return np.diff(values, axis=1, prepend=values[:, :1])[:, steps].reshape(count, -1, stride, width)
