"""How far and how fast a chunk moves, whether its actions are positions or rates."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import principal_axes


@dataclass(frozen=True)
class MotionScale:
    is_rate: NDArray[np.bool_]
    """(A,): whether a column says how much to move, and not where to."""
    displacement_scale: Floats
    """(A,): makes the baseline's prefix usually cover a distance of 2, and its mean step 1."""
    action_scale: Floats
    """(A,): each column's standard deviation."""
    usual: Floats
    """(2,): a block's median speed, and the `sharp_quantile` of the largest change of one action."""

    @classmethod
    def fit(
        cls,
        queries: Queries,
        baseline: int,
        stride: int,
        settings: AnchoredSettings,
        rng: np.random.Generator,
    ) -> "MotionScale":
        is_rate = _rate_columns(queries, settings, rng)
        chunks = queries.chunks[rng.permutation(len(queries.chunks))[: settings.sampled_rows]]
        raw = unscaled_displacements(chunks, is_rate)
        moves = np.abs(_changes(raw, stride).sum(axis=2)).reshape(-1, len(is_rate))
        # A column that seldom moves, and then far, as a gripper does, says little about the distance.
        power = np.square(moves).mean(axis=0)
        scale = np.median(moves, axis=0) / np.maximum(power, settings.least_power * np.median(power) + 1e-12)
        scale *= 2 / (np.linalg.norm(scale * raw[:, min(baseline, raw.shape[1] - 1)], axis=1).mean() + 1e-9)
        spread = chunks.std(axis=(0, 1))
        spread = np.maximum(spread, settings.least_spread * np.median(spread) + 1e-6)
        speeds, jumps = _speeds(scale * raw, stride), _jumps(chunks / spread, stride)
        sharp = np.quantile(jumps[:, :2], settings.sharp_quantile)
        usual = np.array([np.median(speeds[:, :2]), sharp], np.float32) + 1e-9
        return cls(is_rate, scale.astype(np.float32), spread, usual)

    def displacements(self, chunks: Floats) -> Floats:
        """(N, H, A): how far each chunk has moved when it gives each action."""
        return self.displacement_scale * unscaled_displacements(chunks, self.is_rate)

    def phases(self, chunks: Floats, displacements: Floats, stride: int) -> Floats:
        """(N, 2, K): how far each block is slow, and how far it or the next one changes sharply."""
        sharp = np.minimum(np.maximum(_jumps(chunks / self.action_scale, stride) / self.usual[1] - 1, 0), 1)
        sharp[:, :-1] = np.maximum(sharp[:, :-1], sharp[:, 1:])
        slow = np.exp(-_speeds(displacements, stride) / self.usual[0])
        return np.concatenate([slow[:, None], sharp[:, None]], axis=1)


def _rate_columns(
    queries: Queries, settings: AnchoredSettings, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """The columns whose sum over a prefix follows the change of the state better than their change does."""
    if not len(rows := rng.permutation(queries.pairs)[: settings.sampled_rows]):
        return np.zeros(queries.chunks.shape[2], bool)
    changes = queries.states[rows + 1] - queries.states[rows]
    # Mirrored, so that a steady change counts as motion and is not taken off as the mean.
    changes = changes @ principal_axes(np.vstack([changes, -changes]), settings.part_components, rng)[1]

    def unexplained(is_rate: bool) -> Floats:
        displacements = unscaled_displacements(queries.chunks[rows], np.array(is_rate))
        moved = displacements[np.arange(len(rows)), queries.executed[rows]]
        errors = moved - changes @ np.linalg.lstsq(changes, moved, rcond=None)[0]
        shares: Floats = np.square(errors).sum(axis=0) / (np.square(moved).sum(axis=0) + 1e-12)
        return shares

    return unexplained(is_rate=True) < unexplained(is_rate=False)


def unscaled_displacements(chunks: Floats, is_rate: NDArray[np.bool_]) -> Floats:
    """(N, H, A), in the units of the actions."""
    return np.where(is_rate, chunks.cumsum(axis=1) - chunks, chunks - chunks[:, :1])


def _speeds(displacements: Floats, stride: int) -> Floats:
    speeds: Floats = np.sqrt(np.square(_changes(displacements, stride).sum(axis=2) / stride).sum(axis=2))
    return speeds


def _jumps(chunks: Floats, stride: int) -> Floats:
    jumps: Floats = np.abs(_changes(chunks, stride)).max(axis=(2, 3))
    return jumps


def _changes(values: Floats, stride: int) -> Floats:
    """(N, K, stride, A): the change with each step. Past the end of the chunk, the last change holds."""
    before, after = _steps_by_block(values.shape[1], stride)
    return values[:, after] - values[:, before]


@cache
def _steps_by_block(length: int, stride: int) -> tuple[Indices, Indices]:
    after = np.minimum(np.arange(block_count(length, stride) * stride) + 1, length - 1).reshape(-1, stride)
    return np.maximum(after - 1, 0), after
