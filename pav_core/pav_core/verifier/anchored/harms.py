"""How a horizon can do harm.

A step costs more the staler its plan is: by its age, on a curve that levels off or on one that does not, and
by the way that the robot has come since it looked. A query costs something itself, since a fresh plan may
hesitate or change its mind. Each kind may act in any place of an episode. Only the outcomes say how much.
"""

import numpy as np

from pav_core.records.arrays import Floats, Indices

KINDS = ("levelling", "growing", "way", "query")
_DOUBLED_WAY = 0.364
"""The mean of log(1 + way) up to a way of 4, less that up to 2."""


def block_count(chunk_length: int, stride: int) -> int:
    return -(-chunk_length // stride)


def doses_of_age(baseline: int, ages: Indices) -> Floats:
    """(2, ...): of a step, for the first two kinds. Doubling the baseline adds 1 to the mean."""
    doubled = np.arange(2 * baseline)
    curves = lambda age: np.log1p(2 * age / baseline), lambda age: age
    return np.array(
        [curve(ages) / (curve(doubled).mean() - curve(doubled[:baseline]).mean()) for curve in curves],
        np.float32,
    )


def doses_of_way(distances: Floats) -> Floats:
    """Of a step that has come this far since its query, in `Pace.ways`. It levels off."""
    doses: Floats = np.log1p(distances) / _DOUBLED_WAY
    return doses


def doses_of_staleness(baseline: int, ways: Floats) -> Floats:
    """(N, 3, H): of each step of chunks that take these `ways`, (N, H, A)."""
    by_age = doses_of_age(baseline, np.arange(ways.shape[1]))
    by_way = doses_of_way(np.linalg.norm(ways, axis=2))[:, None]
    return np.concatenate([np.broadcast_to(by_age, (len(ways), *by_age.shape)), by_way], axis=1)


def doses_met(
    places: Floats, ways: Floats, horizons: Indices, baseline: int, stride: int
) -> tuple[Floats, Floats]:
    """The doses, (N, kinds, P), and the steps, (N, P), that prefixes put into `places`, (N, P, K).

    The query after a prefix counts as `baseline` doses, so that halving the baseline adds 1 to a step's mean.
    """
    length = ways.shape[1]
    executed = (np.arange(length) < horizons[:, None])[:, None]
    by_step = np.concatenate([executed * doses_of_staleness(baseline, ways), executed], axis=1)
    met = np.add.reduceat(by_step, np.arange(0, length, stride), axis=2) @ places.transpose(0, 2, 1)
    landings = places[np.arange(len(places)), :, np.minimum(horizons, length - 1) // stride]
    return np.concatenate([met[:, :-1], baseline * landings[:, None]], axis=1), met[:, -1]
