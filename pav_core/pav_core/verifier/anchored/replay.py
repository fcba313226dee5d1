"""What a rule would have done on the recorded episodes, and what the posterior expects of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.failure_modes import FailureModes
from pav_core.verifier.anchored.paths import Paths
from pav_core.verifier.anchored.staleness import block_count, staleness_met, step_staleness
from pav_core.verifier.dataset import Queries

_VISIT_PRIOR = 0.25
"""An episode that barely visits a place is given this share of a usual visit, at the usual dose."""
_REPLAY_ERROR = 0.2
"""In doses. A walk only guesses where a rule's queries would fall, and a fixed horizon may fall luckily."""
_REPLAYED_EPISODES = 100
"""Of each task."""
_BATCH = 500_000
"""Numbers in one array."""


@dataclass(frozen=True)
class Forecast:
    """Against the baseline, with every task counted alike."""

    price: float
    changes: Floats
    """(draws,): in the chance of success."""
    queries: float
    """As a share of the baseline's."""

    @property
    def change(self) -> float:
        return float(self.changes.mean())


def covariates(
    queries: Queries, phases: Floats, displacements: Floats, baseline: int
) -> tuple[Floats, Floats]:
    """Each episode's mean dose in each place, (E, kinds, P), and each task's usual steps there, (T, P).

    A mean, because failures often last longer. Only the part that was drawn counts for an episode: a
    verifier's choices and a plan's speed follow the scene, and so would be blamed for the scene's faults.
    """
    staleness, steps = staleness_met(phases, displacements, queries.horizon, baseline, queries.stride)
    visits = queries.by_episode(steps)
    usual = np.array([visits[queries.task == task].mean(axis=0) for task in range(len(queries.tasks))]) + 1e-3
    reached = queries.chances[:, ::-1].cumsum(axis=1)[:, ::-1]
    expected = np.einsum("nch,nh->nc", step_staleness(baseline, displacements), reached)
    rates = np.column_stack([expected, np.full(len(expected), baseline)]) / reached.sum(axis=1, keepdims=True)
    staleness_sums = queries.by_episode(staleness)
    drawn = staleness_sums - queries.by_episode(rates[..., None] * steps[:, None])
    spread_over = (visits + _VISIT_PRIOR * usual[queries.task]) / (1 + _VISIT_PRIOR)
    means = np.zeros_like(drawn)
    for group in np.unique(queries.group):
        own = queries.group == group
        all_visits = visits[own].sum(axis=0) + 1e-3
        # Merely to reach a place must say nothing, since failures often do not.
        centred = drawn[own] - drawn[own].sum(axis=0) / all_visits * visits[own, None]
        means[own] = centred / spread_over[own, None] + staleness_sums[own].sum(axis=0) / all_visits
    return means.astype(np.float32), usual


class Replay(NamedTuple):
    """What a rule meets in each task, by price."""

    staleness_sums: Floats
    """(prices, tasks, kinds, P): a step's mean."""
    queries: Floats
    """(prices, tasks): in an episode."""
    departing: Floats
    """(prices, tasks): the share of horizons other than the baseline."""


def replay(
    paths: Paths, task: Indices, baseline: int, hazards: Floats, bounds: Indices, prices: Sequence[float]
) -> Replay:
    """Along some episodes of each task, as though every fresh plan were the path that the episode took."""
    tasks = len(hazards)
    replayed = np.concatenate([_some(np.flatnonzero(task == one)) for one in range(tasks)])
    rule, episode = np.repeat(np.arange(len(prices)), len(replayed)), np.tile(replayed, len(prices))
    step = paths.starts[episode]
    staleness_sums, steps = np.zeros((len(step), *hazards.shape[1:])), np.zeros((len(step), hazards.shape[2]))
    queries, departures = np.zeros((2, len(step)))
    blocks = block_count(paths.chunk_length, paths.stride)
    size = max(2 * blocks**2, paths.chunk_length * paths.positions.shape[1])
    while len(going := np.flatnonzero(step < paths.ends[episode])):
        for rows in np.array_split(going, min(len(going), len(going) * size // _BATCH + 1)):
            (phases, displacements), own = paths.ahead(episode[rows], step[rows]), task[episode[rows]]
            table = CostTable(
                baseline, paths.stride, hazards[own] @ phases, phases[:, 0], displacements, bounds[own]
            )
            horizons = table.horizons(np.array(prices, np.float32)[rule[rows]])
            more_staleness, more_steps = staleness_met(
                phases, displacements, horizons, baseline, paths.stride
            )
            staleness_sums[rows] += more_staleness
            steps[rows] += more_steps
            queries[rows] += 1
            departures[rows] += horizons != baseline
            step[rows] += horizons

    def by_task(values: Floats) -> Floats:
        parts = np.searchsorted(task[replayed], np.arange(tasks))
        return np.add.reduceat(values.reshape(len(prices), len(replayed), *values.shape[1:]), parts, axis=1)

    mean_staleness = by_task(staleness_sums) / (by_task(steps)[:, :, None] + 1e-6)
    return Replay(
        mean_staleness, by_task(queries) / np.bincount(task[replayed]), by_task(departures) / by_task(queries)
    )


def forecast(
    replayed: Replay, prices: Sequence[float], modes: FailureModes, rng: np.random.Generator
) -> list[Forecast]:
    """The first price is 0, the baseline's."""
    slips = _REPLAY_ERROR * rng.standard_normal(
        (replayed.staleness_sums.shape[1], modes.draws, 1, replayed.staleness_sums.shape[-1])
    )
    successes = [
        modes.success(staleness_sums[:, None] + departing[:, None, None, None] * slips).mean(axis=0)
        for staleness_sums, departing in zip(replayed.staleness_sums, replayed.departing, strict=True)
    ]
    return [
        Forecast(price, success - successes[0], float(queries.mean() / replayed.queries[0].mean()))
        for price, success, queries in zip(prices, successes, replayed.queries, strict=True)
    ]


def _some(episodes: Indices) -> Indices:
    return episodes[:: -(-len(episodes) // _REPLAYED_EPISODES)]
