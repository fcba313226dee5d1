"""Plan revision: how much a query changes the plan before it. It needs no labels and no exploration."""

from dataclasses import replace

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.forest import Forest
from pav_core.verifier.anchored.motion import MotionScale, unscaled_displacements
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.dataset import Queries


def fit_revision(
    queries: Queries,
    points: Floats,
    fold: Indices,
    motion: MotionScale,
    baseline: int,
    stride: int,
    settings: AnchoredSettings,
    rng: np.random.Generator,
) -> tuple[Forest, Floats]:
    """The forest for `expected_revision`, and each query's g, (N, K), held out by `fold`.

    A disturbed stretch can begin abruptly, which trees follow and a kernel would smear. Revision says
    something only where it differs along the task, so g is relative to the highest predictions.

    Near contact a revision can be small and still matter. If few episodes fail, it evidently does not. If
    many fail, or the queries show no revision at all, g is 1 everywhere and the outcomes alone decide.
    """
    ones = np.ones((len(points), block_count(queries.chunk_length, stride)), np.float32)
    uninformed = Forest.constant(ones[0]), ones
    is_little = len(queries.pairs) < settings.fewest_episodes or (fold == fold[0]).all()
    if is_little or not settings.full_revision or 1 - queries.success.mean() > settings.most_failures:
        return uninformed
    sizes = revision_sizes(queries, motion, baseline, settings)
    largest = max(float(np.quantile(sizes, settings.revision_quantile)), settings.least_revision)
    sizes = np.minimum(sizes / largest, 1)
    targets = _by_block(queries, sizes, stride)
    forest, predicted = Forest.fit(_inputs(points, queries.states, settings), targets, fold, settings, rng)
    tail = 1 - settings.revision_quantile
    lowest, highest = np.quantile(predicted[:, 0], [2 * tail, 1 - tail])
    if sizes.mean() < settings.least_revision or highest <= 0:
        return uninformed
    # What is revised even in the calmest stretch is the policy's own noise, which no fresh query removes.
    noise = min(lowest, settings.most_noise * highest)
    unit = settings.full_revision * (highest - noise)

    def rescaled(values: Floats) -> Floats:
        return np.asarray((values - noise) / unit, np.float32)

    return replace(forest, values=rescaled(forest.values)), _gate(rescaled(predicted))


def expected_revision(forest: Forest, points: Floats, states: Floats, settings: AnchoredSettings) -> Floats:
    """(1, K) for one query: g for each block, from 0 where a fresh query would change nothing to 1."""
    return _gate(forest(_inputs(points, states, settings)[0]))[None]


def _inputs(points: Floats, states: Floats, settings: AnchoredSettings) -> Floats:
    """The state goes in as it is too, since a tree splits best along a real coordinate."""
    return np.concatenate([points, states[:, : settings.state_columns]], axis=1)


def _by_block(queries: Queries, sizes: Floats, stride: int) -> Floats:
    """(N, K): the revision that each block of each chunk turned out to lie in.

    A revision belongs to the steps between its two queries. No query checks an episode's last plan, so that
    is taken to be like the one before it.
    """
    pairs, by_query = queries.pairs, np.ones(len(queries.step))
    by_query[pairs] = sizes
    before_last = pairs[np.isin(pairs + 1, queries.last)]
    by_query[before_last + 1] = by_query[before_last]
    blocks = np.arange(block_count(queries.chunk_length, stride))
    middles = queries.step[:, None] + stride * blocks + stride // 2
    middles = np.minimum(middles, queries.length[queries.episode, None] - 1)
    clock = queries.on_one_clock(queries.episode, queries.step)
    running = np.searchsorted(clock, queries.on_one_clock(queries.episode[:, None], middles), "right") - 1
    return by_query[running]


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
    usual = np.maximum(usual, settings.least_spread * np.median(usual) + 1e-6)
    squares = np.square(differences / usual).mean(axis=2)
    sizes = np.sqrt(np.average(squares, axis=1, weights=old_steps < length) / np.maximum(gaps / baseline, 1))
    moved = np.linalg.norm(motion.displacements(new)[:, -1], axis=1) + 1e-9
    weighted: Floats = sizes * np.clip(np.median(moved) / moved, 1, settings.slow_plan_factor)
    return weighted


def _gate(predicted: Floats) -> Floats:
    return np.square(np.minimum(np.maximum(predicted, 0), 1))
