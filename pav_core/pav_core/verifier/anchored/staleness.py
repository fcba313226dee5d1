"""How a horizon can do harm.

A step costs more the staler its plan is: by its age, on a curve that levels off or on one that does not, and
by the way that the robot has come since it looked. A query costs something itself, since a fresh plan may
hesitate or change its mind. Each kind may act in any place of an episode. Only the outcomes say how much.
"""

import numpy as np

from pav_core.records.arrays import Floats, Indices

KINDS = ("levelling", "growing", "way", "query")
_DOUBLED_DISPLACEMENT = 0.364
"""The mean of log(1 + way) up to a way of 4, less that up to 2."""


def block_count(chunk_length: int, stride: int) -> int:
    return -(-chunk_length // stride)


def age_staleness(baseline: int, ages: Indices) -> Floats:
    """(2, ...): of a step, for the first two kinds. Doubling the baseline adds 1 to the mean."""
    doubled = np.arange(2 * baseline)
    curves = lambda age: np.log1p(2 * age / baseline), lambda age: age
    return np.array(
        [curve(ages) / (curve(doubled).mean() - curve(doubled[:baseline]).mean()) for curve in curves],
        np.float32,
    )


def displacement_staleness(distances: Floats) -> Floats:
    """Of a step that has come this far since its query, in `MotionScale.displacements`. It levels off."""
    staleness_sums: Floats = np.log1p(distances) / _DOUBLED_DISPLACEMENT
    return staleness_sums


def step_staleness(baseline: int, displacements: Floats) -> Floats:
    """(N, 3, H): of each step of chunks that take these `displacements`, (N, H, A)."""
    by_age = age_staleness(baseline, np.arange(displacements.shape[1]))
    by_displacement = displacement_staleness(np.linalg.norm(displacements, axis=2))[:, None]
    return np.concatenate(
        [np.broadcast_to(by_age, (len(displacements), *by_age.shape)), by_displacement], axis=1
    )


def staleness_met(
    phases: Floats, displacements: Floats, horizons: Indices, baseline: int, stride: int
) -> tuple[Floats, Floats]:
    """The doses, (N, kinds, P), and the steps, (N, P), that prefixes put into `phases`, (N, P, K).

    The query after a prefix counts as `baseline` doses, so that halving the baseline adds 1 to a step's mean.
    """
    length = displacements.shape[1]
    executed = (np.arange(length) < horizons[:, None])[:, None]
    by_step = np.concatenate([executed * step_staleness(baseline, displacements), executed], axis=1)
    met = np.add.reduceat(by_step, np.arange(0, length, stride), axis=2) @ phases.transpose(0, 2, 1)
    landings = phases[np.arange(len(phases)), :, np.minimum(horizons, length - 1) // stride]
    return np.concatenate([met[:, :-1], baseline * landings[:, None]], axis=1), met[:, -1]
