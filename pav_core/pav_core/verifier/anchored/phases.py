"""Phase features: where in the task each block of a chunk leads. They are learnt in hindsight."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import FOLDS, Ridge, kernel_features, principal_axes

_PROGRESS_KNOTS = 6
PHASES = (
    "anywhere",
    "at the very end",
    "towards the end",
    "shortly before recorded failures",
    *(f"about {100 * knot // (_PROGRESS_KNOTS - 1)} % through the task" for knot in range(_PROGRESS_KNOTS)),
    "where the plan is slow",
    "where the plan changes sharply",
)
"""The last two are read off the chunk, and the others are predicted."""
PHASES_BY_KIND = (1, 3, _PROGRESS_KNOTS, 2)
"""How many are anywhere, near an end, at a share of the way, and read off the chunk."""
_BATCH = 4096


@dataclass(frozen=True)
class PhasePredictor:
    """Two ridge regressions: a first guess from the whole query, then one on each block's own actions.

    The guess alone cannot tell when something happens, because one plan pauses where the next does not.
    """

    guess_weights: Floats
    """(F, predicted phases x K)."""
    block_mean: Floats
    block_axes: Floats
    block_landmarks: Floats
    block_weights: Floats
    noise: Floats
    """(predicted phases,): this much is taken off each prediction, so that its errors do not add up."""

    @classmethod
    def fit(
        cls,
        queries: Queries,
        points: Floats,
        features: Floats,
        fold: Indices,
        stride: int,
        settings: AnchoredSettings,
        rng: np.random.Generator,
    ) -> tuple["PhasePredictor", Floats]:
        """Also gives each query a prediction, (N, predicted phases, K), that never saw its `fold`."""
        chunks, length = queries.chunks, queries.length[queries.episode]
        on_successes = Ridge(features, fold, settings, queries.success[queries.episode])
        progress = on_successes.fit((queries.step / length)[:, None])[1][:, 0]
        hindsight = _in_hindsight(queries, progress, stride, settings)
        guess_weights, guesses = Ridge(features, fold, settings).fit(hindsight.reshape(len(fold), -1))
        guesses = guesses.reshape(hindsight.shape)

        ran = stride * np.arange(hindsight.shape[2]) < np.minimum(queries.horizon, queries.executed)[:, None]
        rows, blocks = rng.permutation(np.argwhere(ran))[: settings.fitted_blocks].T
        parts, targets = _parts(chunks, guesses, points, stride, rows, blocks), hindsight[rows, :, blocks]
        mean, axes = _projection(parts, settings, rng)
        block_points = (np.hstack(parts) - mean) @ axes
        # Half the landmarks lie at the ends of episodes, which are brief and decide much.
        odds = targets[:, 1].astype(np.float64) + targets[:, 1].mean() + 1e-6
        chosen = rng.choice(len(rows), min(settings.landmarks, len(rows)), False, odds / odds.sum())
        block_features = kernel_features(block_points, block_points[chosen])[0]
        weights, without_fold = Ridge(block_features, fold[rows], settings).fit_folds(targets)

        predicted = np.zeros_like(hindsight)
        for index in range(FOLDS):
            blind = cls(guess_weights, mean, axes, block_points[chosen], without_fold[index], np.zeros(0))
            own = np.flatnonzero(fold == index)
            for batch in np.array_split(own, len(own) * hindsight.shape[2] // _BATCH + 1):
                predicted[batch] = blind._by_block(chunks[batch], guesses[batch], points[batch], stride)
        # No phase feature is negative, so what falls below zero shows how large the errors above it are.
        lowest = np.quantile(predicted[rows, :, blocks], settings.error_quantile, axis=0)
        noise = np.maximum(-lowest, 0).astype(np.float32)
        predictor = cls(guess_weights, mean, axes, block_points[chosen], weights, noise)
        return predictor, predictor._cleaned(predicted)

    def __call__(self, features: Floats, points: Floats, chunks: Floats, stride: int) -> Floats:
        """(N, predicted phases, K)."""
        guesses = (features @ self.guess_weights).reshape(len(features), len(self.noise), -1)
        return self._cleaned(self._by_block(chunks, guesses, points, stride))

    def _by_block(self, chunks: Floats, guesses: Floats, points: Floats, stride: int) -> Floats:
        count, phases, blocks = guesses.shape
        parts = _parts(chunks, guesses, points, stride, *np.divmod(np.arange(count * blocks), blocks))
        block_points = (np.concatenate(parts, axis=1) - self.block_mean) @ self.block_axes
        features, _ = kernel_features(block_points, self.block_landmarks)
        return (features @ self.block_weights).reshape(count, blocks, phases).transpose(0, 2, 1)

    def _cleaned(self, predicted: Floats) -> Floats:
        return np.minimum(np.maximum(predicted - self.noise[:, None], 0), 1)


def joined(predicted: Floats, from_chunk: Floats, settings: AnchoredSettings) -> Floats:
    """(N, P, K). Its first row is the chance that a block ends the episode."""
    if settings.direct:
        predicted = np.broadcast_to(predicted[..., :1], predicted.shape)
    return np.concatenate([predicted, from_chunk], axis=1)


def surviving(phases: Floats, settings: AnchoredSettings) -> Floats:
    """`joined` phases, each block weighted by the chance that the episode lasts into it.

    That chance becomes the first row, "anywhere".
    """
    alive = np.ones_like(phases[:, :1])
    alive[..., 1:] = (1 - phases[:, :1, :-1]).cumprod(axis=2)
    return np.concatenate([np.maximum(alive, settings.least_alive), alive * phases[:, 1:]], axis=1)


def _in_hindsight(queries: Queries, progress: Floats, stride: int, settings: AnchoredSettings) -> Floats:
    """(N, predicted phases, K): how far each block after each query turned out to lie in each phase.

    `progress`, (N,) from 0 to 1, is an estimate for the failures, which do not say how far they came.
    """
    episode, has_ended = queries.episode, ~queries.ran_out
    steps = queries.step[:, None] + stride * (1 + np.arange(block_count(queries.chunk_length, stride)))
    ends, ended, success = (values[episode, None] for values in (queries.length, has_ended, queries.success))
    usual = np.median(queries.length[has_ended]) if has_ended.any() else 1
    seen = np.minimum(steps, queries.step[queries.last][episode, None])
    clock = queries.on_one_clock(episode, queries.step)
    estimated = np.interp(queries.on_one_clock(episode[:, None], seen), clock, progress)
    done = np.where(success, steps / ends, estimated + ended * (steps - seen) / usual).clip(0, 1)
    very_end, towards_end, before_failure = (
        ended * np.exp(-np.maximum(ends - steps, 0) / (share * usual)) for share in settings.end_lengths
    )
    knots = [np.maximum(0, 1 - np.abs(done * (_PROGRESS_KNOTS - 1) - k)) for k in range(_PROGRESS_KNOTS)]
    phases = ended & (steps >= ends), very_end, towards_end, before_failure * ~success, *knots
    return np.stack(phases, axis=1, dtype=np.float32)


def _parts(
    chunks: Floats, guesses: Floats, points: Floats, stride: int, rows: Indices, blocks: Indices
) -> list[Floats]:
    """The inputs of the block regression for the `blocks` of the queries `rows`, as in `part_weights`."""
    offsets = [stride - 1, 0, 2 * stride - 1, 3 * stride - 1]
    actions = chunks[rows[:, None], np.minimum(stride * blocks[:, None] + offsets, chunks.shape[1] - 1)]
    moves = (actions[:, 1:] - actions[:, :1]).reshape(len(rows), 3 * chunks.shape[2])
    return [actions[:, 0], moves, guesses[rows, :, blocks], points[rows]]


def _projection(
    parts: list[Floats], settings: AnchoredSettings, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean of the joined parts, and a matrix that takes each part to its principal components."""
    from scipy.linalg import block_diag  # Deployment needs no SciPy.

    fitted = (principal_axes(part[: settings.sampled_rows], settings.part_components, rng) for part in parts)
    means, axes = zip(*fitted, strict=True)
    weighted = (weight * own for weight, own in zip(settings.part_weights, axes, strict=True))
    return np.concatenate(means), block_diag(*weighted).astype(np.float32)
