"""The five kinds of staleness that a step can have. Each is scaled so that doubling the baseline adds 1."""

import numpy as np

from pav_core.records.arrays import Floats, Indices

KINDS = ("log age", "age", "displacement", "calm age", "query")
LOG_AGE, AGE, DISPLACEMENT, CALM_AGE, QUERY = range(len(KINDS))
_DOUBLED_DISPLACEMENT = 0.364
"""The mean of log(1 + d) for d up to 4, less that for d up to 2. The baseline's prefix usually covers 2."""


def block_count(chunk_length: int, stride: int) -> int:
    return -(-chunk_length // stride)


def age_staleness(baseline: int, ages: Indices) -> Floats:
    """(2, ...): the log age and the age of steps that are `ages` steps past their query."""
    doubled = np.arange(2 * baseline)
    curves = lambda age: np.log1p(2 * age / baseline), lambda age: age
    return np.array(
        [curve(ages) / (curve(doubled).mean() - curve(doubled[:baseline]).mean()) for curve in curves],
        np.float32,
    )


def displacement_staleness(distances: Floats) -> Floats:
    """Of steps that have moved this far since their query, in the units of `MotionScale.displacements`."""
    staleness: Floats = np.log1p(distances) / _DOUBLED_DISPLACEMENT
    return staleness


def step_staleness(displacements: Floats, revision: Floats, baseline: int, stride: int) -> Floats:
    """(N, 4, H): the first four kinds for each step of chunks, from (N, H, A) and the blocks' g, (N, K)."""
    steps = np.arange(displacements.shape[1])
    revised = np.maximum.accumulate(revision, axis=1)[:, steps // stride]
    log_age, age = age_staleness(baseline, steps)
    moved = displacement_staleness(np.linalg.norm(displacements, axis=2))
    return np.stack([revised * log_age, revised * age, revised * moved, (1 - revised) * age], axis=1)


def prefix_staleness(
    by_step: Floats, phases: Floats, horizons: Indices, baseline: int, stride: int
) -> tuple[Floats, Floats]:
    """The summed staleness, (N, kinds, P), and the steps, (N, P), of prefixes in each phase.

    `by_step` is `step_staleness`, and `phases` are (N, P, K). The query that ends a prefix counts as
    `baseline` units, so that halving the baseline adds 1 to a step's mean.
    """
    length = by_step.shape[2]
    executed = (np.arange(length) < horizons[:, None])[:, None]
    counted = np.concatenate([executed * by_step, executed], axis=1)
    sums = np.add.reduceat(counted, np.arange(0, length, stride), axis=2) @ phases.transpose(0, 2, 1)
    at_next_query = phases[np.arange(len(phases)), :, np.minimum(horizons, length - 1) // stride]
    return np.concatenate([sums[:, :-1], baseline * at_next_query[:, None]], axis=1), sums[:, -1]
