"""What a rule would have done on the recorded episodes, and what the posterior expects of it."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.rollouts.queries import Queries
from pav_core.verifier.anchored.evidence import Posterior
from pav_core.verifier.anchored.harms import doses

_PLACE_PRIOR = 0.25
"""An episode that barely visits a place is given this share of a usual visit, at the usual dose."""
_WALK_ERROR = 0.2
"""In doses. A walk only guesses where a rule's queries would fall, and a fixed horizon may fall luckily."""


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


def exposures(queries: Queries, places: Floats, baseline: int) -> tuple[Floats, Floats]:
    """Each episode's mean dose in each place, (E, kinds, P), and each task's usual steps there, (T, P).

    A mean, because failures often last longer. Where a verifier steered the horizons, only the part that was
    drawn counts for an episode: its choices follow the scene, and so would be blamed for the scene's faults.
    """
    dose, steps = _met(places, queries.horizon, baseline, queries)
    visits = queries.by_episode(steps)
    usual = np.array([visits[queries.task == task].mean(axis=0) for task in range(len(queries.tasks))]) + 1e-3
    per_horizon = doses(baseline, queries.stride, queries.chunk_length)[0].sum(axis=1).T
    rates = (
        queries.chances @ per_horizon / (queries.chances @ np.arange(1, queries.chunk_length + 1))[:, None]
    )
    steered = queries.by_episode(rates[..., None] * steps[:, None])
    spread_over = (visits + _PLACE_PRIOR * usual[queries.task]) / (1 + _PLACE_PRIOR)
    means = (queries.by_episode(dose) - steered) / spread_over[:, None]
    for group in np.unique(queries.group):
        own = queries.group == group
        means[own] += steered[own].sum(axis=0) / (visits[own].sum(axis=0) + 1e-3)
    return means.astype(np.float32), usual


def forecast(
    queries: Queries,
    places: Floats,
    posterior: Posterior,
    baseline: int,
    rules: dict[float, Indices],
    rng: np.random.Generator,
) -> list[Forecast]:
    """`rules` gives, by price, the horizon at each recorded query. The first is the baseline's."""
    member = queries.task[queries.episode] == np.arange(len(queries.tasks))[:, None]
    slips = _WALK_ERROR * rng.standard_normal((*posterior.levels.shape, 1, places.shape[1]))
    successes, counts = [], []
    for horizons, visits in zip(rules.values(), _visits(queries, np.array([*rules.values()])), strict=True):
        dose, steps = _met(places, horizons, baseline, queries)
        weights = (member * visits).astype(np.float32)
        means = np.tensordot(weights, dose, 1) / (weights @ steps + 1e-6)[:, None]
        departing = weights @ (horizons != baseline) / weights.sum(axis=1)
        successes.append(
            posterior.success(means[:, None] + departing[:, None, None, None] * slips).mean(axis=0)
        )
        counts.append((weights.sum(axis=1) / np.bincount(queries.task)).mean())
    return [
        Forecast(price, success - successes[0], float(count / counts[0]))
        for price, success, count in zip(rules, successes, counts, strict=True)
    ]


def _met(places: Floats, horizons: Indices, baseline: int, queries: Queries) -> tuple[Floats, Floats]:
    """The doses, (N, kinds, P), and the steps, (N, P), that these horizons put into each place."""
    dose, steps = doses(baseline, queries.stride, queries.chunk_length)
    met = np.concatenate([dose, steps[None]]).transpose(2, 0, 1)[horizons - 1] @ places.transpose(0, 2, 1)
    return met[:, :-1], met[:, -1]


def _visits(queries: Queries, horizons: Indices) -> Floats:
    """(rules, N): how often each rule would query about there.

    A rule walks along each recorded episode. Where it lands between two recorded queries, both take a share.
    """
    count, episodes = len(queries.episode), np.arange(len(queries.infos))
    stops = np.arange(count) + queries.episode  # Each episode's end is a stop too.
    times = np.insert(queries.clock, queries.last + 1, queries.on_one_clock(episodes, queries.length))
    visits = np.zeros((len(horizons), len(times) + 1))
    visits[:, stops[queries.first]] = 1
    rule, rank = np.arange(len(horizons))[:, None], np.arange(count) - queries.first[queries.episode]
    for rows in np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1]):
        episode = queries.episode[rows]
        reached = np.minimum(queries.step[rows] + horizons[:, rows], queries.length[episode])
        landing = np.interp(queries.on_one_clock(episode, reached), times, np.arange(len(times)))
        before, beyond = landing.astype(int), landing % 1
        stays = before == stops[rows]
        visits[:, stops[rows]] /= np.where(stays, beyond, 1)
        here = visits[:, stops[rows]]
        visits[rule, before] += np.where(stays, 0, here * (1 - beyond))
        visits[rule, before + 1] += here * beyond
    return visits[:, stops]
