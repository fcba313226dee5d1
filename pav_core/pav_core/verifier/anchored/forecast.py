"""What a rule would have done on the recorded episodes, and what the posterior expects of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.harms import block_count, doses_met, doses_of_staleness
from pav_core.verifier.anchored.outlook import Outlook
from pav_core.verifier.anchored.risks import Risks
from pav_core.verifier.anchored.tracks import Tracks
from pav_core.verifier.dataset import Queries

_PLACE_PRIOR = 0.25
"""An episode that barely visits a place is given this share of a usual visit, at the usual dose."""
_WALK_ERROR = 0.2
"""In doses. A walk only guesses where a rule's queries would fall, and a fixed horizon may fall luckily."""
_WALKED_EPISODES = 100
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


def exposures(queries: Queries, places: Floats, ways: Floats, baseline: int) -> tuple[Floats, Floats]:
    """Each episode's mean dose in each place, (E, kinds, P), and each task's usual steps there, (T, P).

    A mean, because failures often last longer. Only the part that was drawn counts for an episode: a
    verifier's choices and a plan's speed follow the scene, and so would be blamed for the scene's faults.
    """
    dose, steps = doses_met(places, ways, queries.horizon, baseline, queries.stride)
    visits = queries.by_episode(steps)
    usual = np.array([visits[queries.task == task].mean(axis=0) for task in range(len(queries.tasks))]) + 1e-3
    reached = queries.chances[:, ::-1].cumsum(axis=1)[:, ::-1]
    expected = np.einsum("nch,nh->nc", doses_of_staleness(baseline, ways), reached)
    rates = np.column_stack([expected, np.full(len(expected), baseline)]) / reached.sum(axis=1, keepdims=True)
    doses = queries.by_episode(dose)
    drawn = doses - queries.by_episode(rates[..., None] * steps[:, None])
    spread_over = (visits + _PLACE_PRIOR * usual[queries.task]) / (1 + _PLACE_PRIOR)
    means = np.zeros_like(drawn)
    for group in np.unique(queries.group):
        own = queries.group == group
        all_visits = visits[own].sum(axis=0) + 1e-3
        # Merely to reach a place must say nothing, since failures often do not.
        centred = drawn[own] - drawn[own].sum(axis=0) / all_visits * visits[own, None]
        means[own] = centred / spread_over[own, None] + doses[own].sum(axis=0) / all_visits
    return means.astype(np.float32), usual


class Walk(NamedTuple):
    """What a rule meets in each task, by price."""

    doses: Floats
    """(prices, tasks, kinds, P): a step's mean."""
    queries: Floats
    """(prices, tasks): in an episode."""
    departing: Floats
    """(prices, tasks): the share of horizons other than the baseline."""


def walk(
    tracks: Tracks, task: Indices, baseline: int, harms: Floats, bounds: Indices, prices: Sequence[float]
) -> Walk:
    """Along some episodes of each task, as though every fresh plan were the path that the episode took."""
    tasks = len(harms)
    walked = np.concatenate([_some(np.flatnonzero(task == one)) for one in range(tasks)])
    rule, episode = np.repeat(np.arange(len(prices)), len(walked)), np.tile(walked, len(prices))
    step = tracks.starts[episode]
    doses, steps = np.zeros((len(step), *harms.shape[1:])), np.zeros((len(step), harms.shape[2]))
    queries, departures = np.zeros((2, len(step)))
    blocks = block_count(tracks.chunk_length, tracks.stride)
    size = max(2 * blocks**2, tracks.chunk_length * tracks.positions.shape[1])
    while len(going := np.flatnonzero(step < tracks.ends[episode])):
        for rows in np.array_split(going, min(len(going), len(going) * size // _BATCH + 1)):
            (places, ways), own = tracks.ahead(episode[rows], step[rows]), task[episode[rows]]
            outlook = Outlook(baseline, tracks.stride, harms[own] @ places, places[:, 0], ways, bounds[own])
            horizons = outlook.horizons(np.array(prices, np.float32)[rule[rows]])
            more_doses, more_steps = doses_met(places, ways, horizons, baseline, tracks.stride)
            doses[rows] += more_doses
            steps[rows] += more_steps
            queries[rows] += 1
            departures[rows] += horizons != baseline
            step[rows] += horizons

    def by_task(values: Floats) -> Floats:
        parts = np.searchsorted(task[walked], np.arange(tasks))
        return np.add.reduceat(values.reshape(len(prices), len(walked), *values.shape[1:]), parts, axis=1)

    mean_doses = by_task(doses) / (by_task(steps)[:, :, None] + 1e-6)
    return Walk(
        mean_doses, by_task(queries) / np.bincount(task[walked]), by_task(departures) / by_task(queries)
    )


def forecast(walked: Walk, prices: Sequence[float], risks: Risks, rng: np.random.Generator) -> list[Forecast]:
    """The first price is 0, the baseline's."""
    slips = _WALK_ERROR * rng.standard_normal((walked.doses.shape[1], risks.draws, 1, walked.doses.shape[-1]))
    successes = [
        risks.success(doses[:, None] + departing[:, None, None, None] * slips).mean(axis=0)
        for doses, departing in zip(walked.doses, walked.departing, strict=True)
    ]
    return [
        Forecast(price, success - successes[0], float(queries.mean() / walked.queries[0].mean()))
        for price, success, queries in zip(prices, successes, walked.queries, strict=True)
    ]


def _some(episodes: Indices) -> Indices:
    return episodes[:: -(-len(episodes) // _WALKED_EPISODES)]
