"""The ways to fail, each weighed against the successes alone.

A stale plan tends to end an episode early, and queries that hesitate make it run out of steps. Weighed as
one, the two would cancel wherever both act. And a failure halfway says nothing of what the end needs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats
from pav_core.verifier.anchored.hazard import Posterior, fit_posterior
from pav_core.verifier.anchored.phases import prior_odds
from pav_core.verifier.dataset import Queries

_EARLY = 0.85
"""Of the steps that the quickest tenth of a task's successes take."""


@dataclass(frozen=True)
class FailureModes:
    posteriors: list[Posterior]
    applies: NDArray[np.bool_]
    """(ways to fail, tasks)."""

    @classmethod
    def fit_posterior(cls, queries: Queries, covariates: Floats, rng: np.random.Generator) -> "FailureModes":
        """From each episode's `covariates`, (E, kinds, places)."""
        success, task = queries.success, queries.task
        is_sudden, is_early = ~success & ~queries.ran_out, _end_early(queries)
        failures = is_sudden & ~is_early, is_sudden & is_early, ~success & queries.ran_out
        applies = np.array([np.bincount(task, failed) > 0 for failed in failures])
        # A task that has not failed yet still can, most likely as the others do.
        applies[np.argmax(np.sum(failures, axis=1))] |= ~applies.any(axis=0)
        posteriors = []
        for way in np.flatnonzero(applies.any(axis=1)):
            rows = success | failures[way] | ~applies[way, task]
            sudden = np.bincount(task, is_sudden & failures[way]) / (np.bincount(task, failures[way]) + 1)
            outcomes = (success | ~applies[way, task])[rows]
            posteriors.append(fit_posterior(covariates[rows], outcomes, task[rows], prior_odds(sudden), rng))
        return cls(posteriors, applies[applies.any(axis=1)])

    @property
    def draws(self) -> int:
        return self.posteriors[0].levels.shape[1]

    def success(self, covariates: Floats) -> Floats:
        """(tasks, draws), for a rule with these `covariates`, (tasks, 1 or draws, kinds, places)."""
        chances: Floats = 1 / (1 + self._odds(covariates).sum(axis=0))
        return chances

    def slopes(self, covariates: Floats) -> Floats:
        """(tasks, kinds, places): the chance of success that one more of each exposure takes."""
        weights = self._odds(covariates) * self.success(covariates) ** 2
        hazards = np.array([one.hazards for one in self.posteriors])
        slopes: Floats = (weights[..., None, None] * hazards).sum(axis=0).mean(axis=1)
        return slopes

    def _odds(self, covariates: Floats) -> Floats:
        """(ways to fail, tasks, draws): against success."""
        log_odds = np.array([one.log_odds(covariates) for one in self.posteriors], np.float64)
        odds: Floats = self.applies[..., None] * np.exp(-log_odds.clip(-50, 50))
        return odds


def _end_early(queries: Queries) -> NDArray[np.bool_]:
    """(E,): the episodes that are over before any success would be."""
    lengths = [queries.length[queries.success & (queries.task == task)] for task in range(len(queries.tasks))]
    quickest = np.array([np.quantile(own, 0.1) if len(own) else 0 for own in lengths])
    early: NDArray[np.bool_] = queries.length < _EARLY * quickest[queries.task]
    return early
