"""A posterior over each candidate's chance of success.

    logit P(success) = level + trend + curve(log2 anchor) + verifier term + own term + drift(time)

The trend is a parabola over the octaves. It peaks at the baseline, which somebody chose, or at a fifth of the
chunk if the baseline is the whole chunk, which is only a default. Every other term is Gaussian.

The curve is smooth (Matern 3/2), so that an episode also tells about nearby horizons. The own term lets any
candidate depart from it, as at a cliff. The verifier term is shared by verifiers with like horizons. The
drift is a random walk that all candidates share, so that one which ran while the rig was at its best gets no
credit for that. The posterior is Laplace's approximation.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from pav_core.control.learn.candidates import Candidate
from pav_core.control.learn.ledger import Ledger
from pav_core.records.arrays import Floats

# Standard deviations in log-odds, and lengths in octaves of the horizon.
_LEVEL, _CURVE, _CURVE_LENGTH, _OWN = 1.5, 1.3, 2.0, 0.25
_VERIFIER, _VERIFIER_LENGTH = 0.5, 1.0
_BEND, _USUAL_PEAK = 0.12, 0.2
_DRIFT = 0.02
"""In one episode."""
_PERIOD, _MOST_PERIODS = 20, 20
"""The drift is constant for periods of at least so many episodes."""
_DRAWS = 1000


@dataclass(frozen=True)
class Belief:
    mean: Floats
    """(K,): the log-odds of success, as the rig is now."""
    deviations: Floats
    """(draws, K): draws from the posterior, less the mean. The same episodes give the same draws."""

    @classmethod
    def fit(cls, candidates: list[Candidate], ledger: Ledger) -> "Belief":
        """The candidates are the ledger's first K."""
        size, length = len(candidates), max(_PERIOD, -(-len(ledger) // _MOST_PERIODS))
        ages = (len(ledger) - 1 - np.arange(len(ledger))) // length
        periods = -(-len(ledger) // length)
        known = ledger.ran < size
        cells, cell_of = np.unique((ages * size + ledger.ran)[known], return_inverse=True)
        episodes = np.bincount(cell_of).astype(float)
        successes = np.bincount(cell_of, ledger.success[known]).astype(float)
        # The unknowns are standard normal: K for the candidates, then the drift's steps back from now.
        trend, root = _prior(tuple(candidates))
        steps = (cells // size)[:, None] > np.arange(max(periods - 1, 0))
        design = np.hstack([root[cells % size], _DRIFT * np.sqrt(length) * steps])
        weights, precision = _posterior(trend[cells % size], design, episodes, successes)
        spread = np.linalg.cholesky(np.linalg.inv(precision)[:size, :size])
        return cls(trend + root @ weights[:size], _standard_draws(size) @ (root @ spread).T)

    def success(self, boldness: float = 1.0) -> Floats:
        """(draws, K): chances of success, with the uncertainty scaled by `boldness`."""
        return np.asarray(expit(self.mean + boldness * self.deviations))


@cache
def _prior(candidates: tuple[Candidate, ...]) -> tuple[Floats, Floats]:
    """The trend, (K,), and the Cholesky factor of the covariance, (K, K)."""
    anchors = np.array([candidate.anchor for candidate in candidates])
    baseline, longest = anchors[0], anchors.max()
    peak = baseline if baseline < longest else _USUAL_PEAK * longest
    trend = -_BEND * np.log2(anchors / peak) ** 2
    is_verifier = np.array([candidate.verifier is not None for candidate in candidates])
    covariance = (
        _LEVEL**2
        + _CURVE**2 * _matern(anchors, _CURVE_LENGTH)
        + _VERIFIER**2
        * _matern([candidate.horizon for candidate in candidates], _VERIFIER_LENGTH)
        * np.outer(is_verifier, is_verifier)
        + _OWN**2 * np.eye(len(candidates))
    )
    return trend, np.linalg.cholesky(covariance)


def _matern(horizons: ArrayLike, length: float) -> Floats:
    octaves = np.log2(horizons)
    distance = np.sqrt(3) * np.abs(octaves[:, None] - octaves) / length
    return np.asarray((1 + distance) * np.exp(-distance))


def _posterior(trend: Floats, design: Floats, episodes: Floats, successes: Floats) -> tuple[Floats, Floats]:
    """The mode and precision of a logistic regression with a standard normal prior, by Newton's method."""
    weights, prior = np.zeros(design.shape[1]), np.eye(design.shape[1])
    for _ in range(30):
        rates = expit(trend + design @ weights)
        precision = prior + (design.T * (episodes * rates * (1 - rates))) @ design
        step = np.linalg.solve(precision, design.T @ (successes - episodes * rates) - weights)
        weights = weights + step
        if np.abs(step).max() < 0.02:
            break
    return weights, precision


@cache
def _standard_draws(size: int) -> Floats:
    half = np.random.default_rng(0).standard_normal((_DRAWS // 2, size))
    return np.vstack([half, -half])
