"""Where in the task each block of a chunk leads. It is learnt from how episodes went on."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import FOLDS, kernel_features, leading_axes, regress, regress_by_fold

_PHASES = 6
PHASE_FEATURES = {
    "anywhere": 3.0,
    "at the very end": 1.5,
    "towards the end": 1.5,
    "shortly before failures": 1.5,
    **{f"about {100 * phase // (_PHASES - 1)} % of the way": 0.5 for phase in range(_PHASES)},
    "where the plan is slow": 1.0,
    "where the plan changes sharply": 1.0,
}
"""With the prior odds of each. The last two are read off the chunk; the others are predicted."""
_VERY_END, _TOWARDS_THE_END, _BEFORE_FAILURES = 0.03, 0.15, 0.05
"""Shares of a usual episode's length."""
_BEYOND_REPAIR, _BLAME = [1, 2, 3, -1], 24.0
"""A later query mends most errors. So a failure that ends its episode was most likely caused just before, or
where the plan changes sharply, as it does when the hand closes."""
_LEAST_ALIVE = 0.05
"""An episode may always outlast its predicted end."""
_PART_WEIGHTS = (1.4, 0.5, 0.8, 0.4)
"""Of a block's last action, the moves around it, the first guess and the scene."""
_COMPONENTS, _LANDMARKS, _MOST_BLOCKS, _BATCH = 16, 400, 40_000, 4096


@dataclass(frozen=True)
class PhasePredictor:
    """A first guess from the whole query, which each block's own actions then sharpen.

    The guess cannot tell when in a chunk something happens, since one plan pauses where the next does not.
    """

    guess_weights: Floats
    """(F, predicted places x K)."""
    block_mean: Floats
    block_axes: Floats
    block_landmarks: Floats
    block_weights: Floats
    noise: Floats
    """(predicted places,): a prediction below this is taken for none."""

    @classmethod
    def fit(
        cls, queries: Queries, features: Floats, points: Floats, fold: Indices, rng: np.random.Generator
    ) -> tuple["PhasePredictor", Floats]:
        """With a prediction for each query that never saw its `fold`."""
        stride, chunks, length = queries.stride, queries.chunks, queries.length[queries.episode]
        _, progress = regress(
            features, (queries.step / length)[:, None], fold, queries.success[queries.episode]
        )
        hindsight = _in_hindsight(queries, progress[:, 0])
        guess_weights, guesses = regress(features, hindsight.reshape(len(fold), -1), fold)
        guesses = guesses.reshape(hindsight.shape)

        executed = (
            stride * np.arange(hindsight.shape[2])
            < np.minimum(queries.horizon, length - queries.step)[:, None]
        )
        rows, blocks = rng.permutation(np.argwhere(executed))[:_MOST_BLOCKS].T
        parts, targets = _parts(chunks, guesses, points, stride, rows, blocks), hindsight[rows, :, blocks]
        mean, axes = _projection(parts, rng)
        block_points = (np.hstack(parts) - mean) @ axes
        # Half the landmarks lie at the ends of episodes, which are brief and decide much.
        odds = targets[:, 1].astype(np.float64) + targets[:, 1].mean() + 1e-6
        landmarks = block_points[rng.choice(len(rows), min(_LANDMARKS, len(rows)), False, odds / odds.sum())]
        weights, without_fold = regress_by_fold(
            kernel_features(block_points, landmarks)[0], targets, fold[rows]
        )

        predicted = np.zeros_like(hindsight)
        for index in range(FOLDS):
            blind = cls(guess_weights, mean, axes, landmarks, without_fold[index], np.zeros(0))
            own = np.flatnonzero(fold == index)
            for batch in np.array_split(own, len(own) * hindsight.shape[2] // _BATCH + 1):
                predicted[batch] = blind._sharpened(chunks[batch], guesses[batch], points[batch], stride)
        # No place is negative, so what falls below zero shows how large the errors above it are.
        noise = np.maximum(-np.quantile(predicted[rows, :, blocks], 0.05, axis=0), 0).astype(np.float32)
        predictor = cls(guess_weights, mean, axes, landmarks, weights, noise)
        return predictor, predictor._cleaned(predicted)

    def __call__(self, features: Floats, points: Floats, chunks: Floats, stride: int) -> Floats:
        """(N, predicted places, K)."""
        guesses = (features @ self.guess_weights).reshape(len(features), len(self.noise), -1)
        return self._cleaned(self._sharpened(chunks, guesses, points, stride))

    def _sharpened(self, chunks: Floats, guesses: Floats, points: Floats, stride: int) -> Floats:
        count, phases, blocks = guesses.shape
        parts = _parts(chunks, guesses, points, stride, *np.divmod(np.arange(count * blocks), blocks))
        features, _ = kernel_features(
            (np.hstack(parts) - self.block_mean) @ self.block_axes, self.block_landmarks
        )
        return (features @ self.block_weights).reshape(count, blocks, phases).transpose(0, 2, 1)

    def _cleaned(self, predicted: Floats) -> Floats:
        return np.clip(predicted - self.noise[:, None], 0, 1)


def all_phases(predicted: Floats, read: Floats, direct: bool) -> Floats:
    """(N, P, K), with those `read` off the chunk. If `direct`, all blocks lie where the first does."""
    if direct:
        predicted = np.broadcast_to(predicted[..., :1], predicted.shape)
    return np.concatenate([predicted, read], axis=1)


def surviving(phases: Floats) -> Floats:
    """(N, P, K), each block weighted by the chance that the episode lasts into it.

    That chance becomes the first place, "anywhere". It comes as the chance that a block ends the episode.
    """
    alive = np.ones_like(phases[:, :1])
    alive[..., 1:] = np.cumprod(1 - phases[:, :1, :-1], axis=2)
    return np.concatenate([np.maximum(alive, _LEAST_ALIVE), alive * phases[:, 1:]], axis=1)


def prior_odds(sudden: Floats) -> Floats:
    """(tasks, 2, P): of each place, for the harm of staleness and for that of queries.

    `sudden`, (tasks,), is the share of the failures that end their episode.
    """
    odds = np.tile(list(PHASE_FEATURES.values()), (len(sudden), 2, 1))
    odds[:, 0, _BEYOND_REPAIR] *= 1 + _BLAME * sudden[:, None]
    return odds


def _in_hindsight(queries: Queries, progress: Floats) -> Floats:
    """(N, predicted places, K): how far each block after each query turned out to lie in each place.

    `progress`, (N,) from 0 to 1, is an estimate for the failures, which do not say how far they came.
    """
    stride, episode = queries.stride, queries.episode
    steps = queries.step[:, None] + stride * (1 + np.arange(block_count(queries.chunk_length, stride)))
    ends, ended = queries.length[episode, None], ~queries.ran_out[episode, None]
    success = queries.success[episode, None]
    usual = np.array(
        [
            np.median(lengths) if len(lengths := queries.length[own & ~queries.ran_out]) else 1
            for own in queries.task == np.arange(len(queries.tasks))[:, None]
        ]
    )[queries.task[episode], None]
    seen = np.minimum(steps, queries.step[queries.last][episode, None])
    estimated = np.interp(queries.on_one_clock(episode[:, None], seen), queries.clock, progress)
    way = np.where(success, steps / ends, estimated + ended * (steps - seen) / usual).clip(0, 1)
    very_end, towards, before_failures = (
        ended * np.exp(-np.maximum(ends - steps, 0) / (share * usual))
        for share in (_VERY_END, _TOWARDS_THE_END, _BEFORE_FAILURES)
    )
    phases = [np.maximum(0, 1 - np.abs(way * (_PHASES - 1) - phase)) for phase in range(_PHASES)]
    phases = ended & (steps >= ends), very_end, towards, before_failures * ~success, *phases
    return np.stack(phases, axis=1, dtype=np.float32)


def _parts(
    chunks: Floats, guesses: Floats, points: Floats, stride: int, rows: Indices, blocks: Indices
) -> list[Floats]:
    """What tells where the `blocks` of the queries `rows` lie, in the order of `_PART_WEIGHTS`."""
    steps = np.minimum(
        stride * blocks[:, None] + [stride - 1, 0, 2 * stride - 1, 3 * stride - 1], chunks.shape[1] - 1
    )
    actions = chunks[rows[:, None], steps]
    moves = (actions[:, 1:] - actions[:, :1]).reshape(len(rows), 3 * chunks.shape[2])
    return [actions[:, 0], moves, guesses[rows, :, blocks], points[rows]]


def _projection(parts: list[Floats], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean of the joined parts, and a matrix that takes each to its leading components."""
    means, axes = zip(*(leading_axes(part[:3000], _COMPONENTS, rng) for part in parts), strict=True)
    rows = [
        [weight * own if own is other else np.zeros((len(own), other.shape[1])) for other in axes]
        for own, weight in zip(axes, _PART_WEIGHTS, strict=True)
    ]
    return np.concatenate(means), np.block(rows).astype(np.float32)
