"""Plan revision: how much a query changes the plan before it. It needs no labels and no exploration."""

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.motion import MotionScale, unscaled_displacements
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import Ridge

_NO_REVISION = 1e-3
"""As a share of a chunk's usual motion. Anything smaller may be rounding."""


def fit_revision(
    queries: Queries,
    features: Floats,
    fold: Indices,
    motion: MotionScale,
    baseline: int,
    stride: int,
    settings: AnchoredSettings,
) -> tuple[Floats, Floats]:
    """Weights, (F, K), for `expected_revision`, and each query's g, (N, K), held out by `fold`.

    Revision says something only where it differs along the task, so g is relative to the highest predictions.
    Where the queries show no revision at all, g is 1 everywhere and the outcomes alone decide.
    """
    blocks, pairs = block_count(queries.chunk_length, stride), queries.pairs
    constant = np.zeros((features.shape[1], blocks), np.float32)
    constant[-1] = 2 / features[0, -1]
    uninformed = constant, np.ones((len(features), blocks), np.float32)
    if not settings.full_revision or len(pairs) < settings.fewest_episodes:
        return uninformed
    sizes = revision_sizes(queries, motion, baseline, settings)
    sizes = np.minimum(sizes / max(float(np.quantile(sizes, settings.revision_quantile)), _NO_REVISION), 1)

    # A revision belongs to the steps between its two queries. Each block gets the one that it turned out to
    # lie in. Steps that no later query checked, as after an episode's last one, are taken to be unsafe.
    by_query = np.ones(len(features))
    by_query[pairs] = sizes
    is_last = pairs[np.isin(pairs + 1, queries.last)]
    by_query[is_last + 1] = by_query[is_last]
    middles = queries.step[:, None] + stride * np.arange(blocks) + stride // 2
    middles = np.minimum(middles, queries.length[queries.episode, None])
    clock = queries.on_one_clock(queries.episode, queries.step)
    running = np.searchsorted(clock, queries.on_one_clock(queries.episode[:, None], middles), "right") - 1
    weights, predicted = Ridge(features, fold, settings).fit(by_query[running])

    highest = np.quantile(predicted[:, 0], (1 + settings.revision_quantile) / 2)
    if sizes.mean() < _NO_REVISION or highest <= 0:
        return uninformed
    unit = np.float32(settings.full_revision * highest)
    return weights / unit, _gate(predicted / unit)


def expected_revision(features: Floats, weights: Floats) -> Floats:
    """(N, K): g for each block, from 0 where a fresh query would change nothing to 1."""
    return _gate(features @ weights)


def revision_sizes(
    queries: Queries, motion: MotionScale, baseline: int, settings: AnchoredSettings
) -> Floats:
    """For each of `queries.pairs`: the RMS distance between the two plans' paths over the next two baselines.

    Each column is measured against how far it usually moves in a chunk. The size is scaled to a gap of one
    baseline, as for a random walk. It counts more where the plan is slow, because a robot slows down where a
    small error matters.
    """
    pairs, length = queries.pairs, queries.chunk_length
    gaps, window = queries.executed[pairs], np.arange(min(2 * baseline, length))
    old_steps, new = gaps[:, None] + window, queries.chunks[pairs[:, None] + 1, window]
    differences = queries.chunks[pairs[:, None], np.minimum(old_steps, length - 1)] - new
    differences = np.where(motion.is_rate, differences.cumsum(axis=1), differences)
    sample = queries.chunks[:: -(-len(queries.chunks) // settings.sampled_rows)]
    usual = np.sqrt(np.square(unscaled_displacements(sample, motion.is_rate)).mean(axis=(0, 1)))
    squares = np.square(differences / np.maximum(usual, 0.1 * np.median(usual) + 1e-6)).mean(axis=2)
    sizes = np.sqrt(np.average(squares, axis=1, weights=old_steps < length) / np.maximum(gaps / baseline, 1))
    moved = np.linalg.norm(motion.displacements(new)[:, -1], axis=1) + 1e-9
    weighted: Floats = sizes * np.clip(np.median(moved) / moved, 1, settings.slow_plan_factor)
    return weighted


def _gate(predicted: Floats) -> Floats:
    return np.square(np.minimum(np.maximum(predicted, 0), 1))
