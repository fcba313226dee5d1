"""What the outcomes say: a posterior over how much each kind of harm costs in each place.

    log-odds of success = level[task] - sum of harm[task, kind, place] * exposure[episode, kind, place]

No harm is negative, so before any evidence a longer horizon is believed to cost success. The prior expects a
few places to carry most of it, and the tasks to be partly alike.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, logit, logsumexp, softmax

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.phases import PHASE_FEATURES
from pav_core.verifier.anchored.staleness import KINDS

_PRIOR_MEDIAN = np.array([0.2, 0.08, 0.2, 0.04])
"""For each kind, the prior's median in log-odds. Together, doubling the horizon costs about 10 points."""
_PRIOR_SPREAD = np.array([1.0, 1.0, 1.0, 1.5])
_PHASE_SPREAD = 2.5
_LEVEL_MEAN, _LEVEL_SPREAD = 0.5, 2.5
_SHARED = 0.35
"""The share of the prior's variance that all tasks have in common."""
_CHAINS, _SWEEPS, _WARM_UP, _THINNING, _MOST_SHRINKS = 48, 60, 20, 3, 30
_SHUFFLES = 999

Rows = Indices | slice


@dataclass(frozen=True)
class Posterior:
    levels: Floats
    """(tasks, draws): the log-odds of success at `centres`."""
    hazards: Floats
    """(tasks, draws, kinds, places)."""
    centres: Floats
    """(tasks, kinds, places): the rollouts' mean exposure."""

    def log_odds(self, covariates: Floats) -> Floats:
        """(tasks, draws), for a rule with these `covariates`, which broadcast against `hazards`."""
        odds: Floats = self.levels - (self.hazards * (covariates - self.centres[:, None])).sum(axis=(2, 3))
        return odds


def fit_posterior(
    covariates: Floats, success: NDArray[np.bool_], task: Indices, odds: Floats, rng: np.random.Generator
) -> Posterior:
    """From each episode's `covariates`, (E, kinds, places), by elliptical slice sampling of many chains."""
    tasks, log_odds = range(len(odds)), np.log(odds)
    centres = np.array([covariates[task == one].mean(axis=0) for one in tasks])
    centred = [(covariates[task == one] - centres[one]).reshape(-1, centres[0].size).T for one in tasks]
    signs = [np.where(success[task == one], 1, -1).astype(np.float32) for one in tasks]

    def likelihood(one: int, shared: Floats, own: Floats) -> Floats:
        levels, hazards = _parameters(shared, own, log_odds[one])
        scores = (levels[:, None] - hazards.reshape(len(own), -1) @ centred[one]) * signs[one]
        total: Floats = log_expit(scores).sum(axis=1)
        return total

    column = np.arange(1 + len(KINDS) + 2 * len(PHASE_FEATURES))
    parts = column == 0, (column > 0) & (column <= len(KINDS)), column > len(KINDS)
    shared, *owns = rng.standard_normal((1 + len(tasks), _CHAINS, len(column))) / 2
    for own, sign in zip(owns, signs, strict=True):
        own[:, 0] = (logit(((sign > 0).sum() + 1) / (len(sign) + 2)) - _LEVEL_MEAN) / _LEVEL_SPREAD
    draws = []
    for sweep in range(_SWEEPS):
        for one in tasks:
            for part in parts:
                _slice(owns[one], part, lambda x, rows, one=one: likelihood(one, shared[rows], x), rng)  # type: ignore[misc]
        _slice(shared, ~parts[0], lambda x, rows: sum(likelihood(t, x, owns[t][rows]) for t in tasks), rng)  # type: ignore[arg-type, return-value]
        if sweep >= _WARM_UP and sweep % _THINNING == 0:
            draws.append([_parameters(shared, owns[one], log_odds[one]) for one in tasks])
    levels, hazards = (
        np.array([np.concatenate([draw[one][index] for draw in draws]) for one in tasks]) for index in (0, 1)
    )
    return Posterior(levels, hazards, centres)


def permutation_p_value(
    success: NDArray[np.bool_], task: Indices, signs: Floats, rng: np.random.Generator
) -> float:
    """The p-value of labels that have nothing to do with their episodes, by shuffling them within each task.

    Real labels follow at least one of the episodes' `signs`, (E, any).
    """
    fits = np.zeros(1 + _SHUFFLES)
    for own in task == np.unique(task)[:, None]:
        labels, standard = (
            (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
            for values in (success[own].astype(np.float64), signs[own].astype(np.float64))
        )
        shuffled = np.vstack([labels, rng.permuted(np.tile(labels, (_SHUFFLES, 1)), axis=1)])
        fits += logsumexp(0.4 * np.square(shuffled @ standard) / own.sum(), axis=1)
    return float(np.mean(fits >= fits[0] - 1e-9))


def _parameters(shared: Floats, own: Floats, log_odds: Floats) -> tuple[Floats, Floats]:
    """From standard normals to levels, (chains,), and harms, (chains, kinds, places)."""
    mixed = np.sqrt(_SHARED) * shared + np.sqrt(1 - _SHARED) * own
    totals = _PRIOR_MEDIAN * np.exp(_PRIOR_SPREAD * mixed[:, 1 : 1 + len(KINDS)])
    odds = _PHASE_SPREAD * mixed[:, 1 + len(KINDS) :].reshape(len(own), 2, -1) + log_odds
    # Staleness of any kind acts in the same places.
    hazards = totals[..., None] * softmax(odds, axis=-1)[:, [0, 0, 0, 1]]
    return (_LEVEL_MEAN + _LEVEL_SPREAD * own[:, 0]).astype(np.float32), hazards.astype(np.float32)


def _slice(
    chains: Floats,
    part: NDArray[np.bool_],
    likelihood: Callable[[Floats, Rows], Floats],
    rng: np.random.Generator,
) -> None:
    """Move the columns `part` of every chain by one step of Murray, Adams and MacKay (2010), in place."""
    direction = rng.standard_normal(chains.shape)
    level = likelihood(chains, slice(None)) - rng.exponential(size=len(chains))
    angle = rng.uniform(0, 2 * np.pi, len(chains))
    low, high, rows = angle - 2 * np.pi, angle.copy(), np.arange(len(chains))
    for _ in range(_MOST_SHRINKS):
        turned = chains[rows] * np.cos(angle[rows, None]) + direction[rows] * np.sin(angle[rows, None])
        proposed = np.where(part, turned, chains[rows])
        accepted = likelihood(proposed, rows) > level[rows]
        chains[rows[accepted]] = proposed[accepted]
        if not len(rows := rows[~accepted]):
            return
        low, high = np.where(angle < 0, angle, low), np.where(angle < 0, high, angle)
        angle[rows] = rng.uniform(low[rows], high[rows])
