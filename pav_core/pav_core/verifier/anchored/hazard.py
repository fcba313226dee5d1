"""The hazard model: what the outcomes say that each kind of staleness costs in each phase.

No coefficient is negative, so before any evidence a longer horizon is believed to cost success. The prior
expects a few phases to carry most of the hazard:

    w[j, p] = median[j] exp(spread[j] z[j]) softmax over p of (phase_spread z[p] + log odds[p]),  z ~ N(0, 1)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit, logsumexp, softmax
from scipy.stats import permutation_test

from pav_core.records.arrays import Floats
from pav_core.verifier.anchored.phases import PHASES, PHASES_BY_KIND
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import CALM_AGE, KINDS, prefix_staleness
from pav_core.verifier.dataset import Queries

_PHASE_GROUP = [0, 0, 0, 1, 2]
"""By kind. The first three act in the same phases."""
_THINNING, _MOST_SHRINKS = 3, 30


def episode_covariates(
    queries: Queries, by_step: Floats, phases: Floats, baseline: int, stride: int, settings: AnchoredSettings
) -> tuple[Floats, Floats]:
    """Each episode's mean staleness in each phase, (E, kinds, P), and the usual steps in each phase, (P,).

    It is a mean, because failures often last longer. An episode differs from the others of its selector only
    by the part that chance decided. A verifier's choices and a plan's speed follow the scene, and would
    otherwise be blamed for what is hard about the scene.
    """
    staleness, steps = prefix_staleness(by_step, phases, queries.horizon, baseline, stride)
    totals, visits = queries.by_episode(staleness), queries.by_episode(steps)
    usual = visits.mean(axis=0) + 1e-3
    reached = queries.chances[:, ::-1].cumsum(axis=1)[:, ::-1]
    expected = np.column_stack([np.einsum("nkh,nh->nk", by_step, reached), np.full(len(reached), baseline)])
    rates = expected / reached.sum(axis=1, keepdims=True)
    by_chance = totals - queries.by_episode(rates[..., None] * steps[:, None])
    spread_over = (visits + settings.visit_prior * usual) / (1 + settings.visit_prior)
    means = np.zeros_like(by_chance)
    for own in queries.group == np.unique(queries.group)[:, None]:
        all_visits = visits[own].sum(axis=0) + 1e-3
        # Merely reaching a phase must say nothing, because failures often do not.
        centred = by_chance[own] - by_chance[own].sum(axis=0) / all_visits * visits[own, None]
        means[own] = centred / spread_over[own, None] + totals[own].sum(axis=0) / all_visits
    return means.astype(np.float32), usual


@dataclass(frozen=True)
class HazardModel:
    """Posterior draws of the logistic regression."""

    levels: Floats
    """(draws,): the log-odds of success at covariates of zero."""
    coefficients: Floats
    """(draws, kinds, P)."""

    @classmethod
    def fit(
        cls,
        success: NDArray[np.bool_],
        covariates: Floats,
        revised_share: float,
        settings: AnchoredSettings,
        rng: np.random.Generator,
    ) -> "HazardModel":
        """`revised_share` is the mean of g. The prior's total hazard does not depend on it."""
        medians = np.array(settings.prior_medians)
        medians[:CALM_AGE] /= revised_share
        return cls(*_sample_posterior(covariates, success, medians, settings, rng))

    def success(self, covariates: Floats) -> Floats:
        """(draws,): the chance of success at `covariates`, which are (kinds, P) or (draws, kinds, P)."""
        chances: Floats = expit(self.levels - (self.coefficients * covariates).sum(axis=(1, 2), dtype=float))
        return chances

    def slopes(self, covariates: Floats) -> Floats:
        """(kinds, P): the chance of success that one more unit of each covariate costs, at `covariates`."""
        chances = self.success(covariates)
        slopes: Floats = ((chances * (1 - chances))[:, None, None] * self.coefficients).mean(axis=0)
        return slopes


def label_p_value(success: NDArray[np.bool_], features: Floats, rng: np.random.Generator) -> float:
    """The p-value of labels that have nothing to do with any of their episodes' `features`, (E, any)."""
    labels, standard = (
        (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
        for values in (success.astype(np.float64), features.astype(np.float64))
    )

    def best_fit(shuffled: Floats, axis: int) -> Floats:
        fits: Floats = logsumexp(0.4 * np.square(shuffled @ standard) / len(labels), axis=axis)
        return fits

    options = {"permutation_type": "pairings", "n_resamples": 999, "alternative": "greater"}
    return float(permutation_test([labels], best_fit, vectorized=True, random_state=rng, **options).pvalue)


def _sample_posterior(
    covariates: Floats,
    success: NDArray[np.bool_],
    medians: Floats,
    settings: AnchoredSettings,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Draws of the level, (draws,), and of the coefficients, (draws, kinds, P)."""
    centre, (level_mean, level_spread) = covariates.mean(axis=0), settings.level_prior
    odds = np.tile(np.repeat(settings.phase_odds, PHASES_BY_KIND), (max(_PHASE_GROUP) + 1, 1))
    centred = (covariates - centre).reshape(len(success), -1).T
    signs, spreads = np.where(success, 1, -1).astype(np.float32), np.array(settings.prior_spreads)

    def parameters(normals: Floats) -> tuple[Floats, Floats]:
        totals = medians * np.exp(spreads * normals[:, 1 : 1 + len(KINDS)])
        scores = settings.phase_spread * normals[:, 1 + len(KINDS) :].reshape(-1, *odds.shape) + np.log(odds)
        coefficients = totals[..., None] * softmax(scores, axis=-1)[:, _PHASE_GROUP]
        return (level_mean + level_spread * normals[:, 0]).astype(np.float32), coefficients.astype(np.float32)

    def log_likelihood(normals: Floats) -> Floats:
        levels, coefficients = parameters(normals)
        log_odds = levels[:, None] - coefficients.reshape(len(normals), -1) @ centred
        total: Floats = log_expit(log_odds * signs).sum(axis=1)
        return total

    group = np.repeat([0, 1, 2], [1, len(KINDS), len(odds) * len(PHASES)])
    chains = rng.standard_normal((settings.chains, len(group))) / 2
    chains[:, 0] = (logit((success.sum() + 1) / (len(success) + 2)) - level_mean) / level_spread
    draws = []
    for sweep in range(settings.sweeps):
        for moved in range(3):
            _slice_step(chains, group == moved, log_likelihood, rng)
        if sweep >= settings.sweeps // 3 and sweep % _THINNING == 0:
            draws.append(chains.copy())
    levels, coefficients = parameters(np.concatenate(draws))
    return levels + (coefficients * centre).sum(axis=(1, 2)), coefficients


def _slice_step(
    chains: Floats,
    columns: NDArray[np.bool_],
    log_likelihood: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> None:
    """One step of elliptical slice sampling (Murray, Adams and MacKay, 2010) on `columns`, in place."""
    direction = rng.standard_normal(chains.shape)
    level = log_likelihood(chains) - rng.exponential(size=len(chains))
    angle = rng.uniform(0, 2 * np.pi, len(chains))
    low, high, rows = angle - 2 * np.pi, angle.copy(), np.arange(len(chains))
    for _ in range(_MOST_SHRINKS):
        turned = chains[rows] * np.cos(angle[rows, None]) + direction[rows] * np.sin(angle[rows, None])
        proposed = np.where(columns, turned, chains[rows])
        accepted = log_likelihood(proposed) > level[rows]
        chains[rows[accepted]] = proposed[accepted]
        if not len(rows := rows[~accepted]):
            return
        low, high = np.where(angle < 0, angle, low), np.where(angle < 0, high, angle)
        angle[rows] = rng.uniform(low[rows], high[rows])
