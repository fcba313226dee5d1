"""A confidence sequence for the gain in success of a candidate over a baseline.

This is estimation by betting (Waudby-Smith and Ramdas, arXiv 2010.09686), with the doubly robust estimates
of Waudby-Smith et al., "Anytime-valid off-policy inference for contextual bandits" (arXiv 2210.10768).

Each comparison t gives an estimate x_t whose mean is the gain, whatever the rig's level of success is at that
moment. To test "the gain is at most g", a gambler bets on x_t exceeding g:

    wealth_t = (wealth_{t-1} + stake_t) (1 + bet_t (x_t - g))

Bets and stakes are set from earlier episodes only, and the stakes of all candidates sum to at most 1. If the
hypothesis holds, Ville's inequality says that the chance of any candidate's wealth ever reaching 1 / RISK is
at most RISK. The lower bound is the largest g so refuted, and the upper bound mirrors it. So both hold at
every look, and for whichever candidate is picked.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pav_core.records.arrays import Floats

RISK = 0.05
"""The chance that one end of an interval is ever wrong."""

Interval = tuple[float, float]

_EFFECTS = np.array([[0.03], [0.09], [0.24], [0.45]])
_EFFECT_SHARES = np.array([[0.12], [0.18], [0.6], [0.1]])
"""The stakes are split among gamblers, each of whom bets as is best if the gain exceeds g by that much."""
_LARGEST_LOSS = 0.9
"""The share of the wealth that one episode may cost."""
_PRIOR_EPISODES = 4
"""The weight of a first guess in the running estimates from which the bets are set."""


@dataclass(frozen=True)
class Evidence:
    """The comparisons of one candidate with the baseline, in order of time. Each array is (T,)."""

    gain: float
    """The best estimate, as a difference of success rates."""
    estimates: Floats
    lowest: Floats
    highest: Floats
    """What each estimate could have been at least and at most."""
    variances: Floats
    """Of each estimate, as expected before it was seen."""
    stakes: Floats

    @classmethod
    def of_pairs(cls, differences: ArrayLike, stake: float = 1.0) -> "Evidence":
        """From scenes that both ran: 1 where only the candidate succeeded, -1 where only the baseline did."""
        x = np.asarray(differences, dtype=np.float64)
        earlier = np.arange(len(x))
        spread = _before(x**2) - _before(x) ** 2 / (earlier + _PRIOR_EPISODES)
        variances = (spread + 0.25 * _PRIOR_EPISODES) / (earlier + _PRIOR_EPISODES)
        ones = np.ones_like(x)
        return cls(float(x.mean()) if len(x) else 0.0, x, -ones, ones, variances, stake * (earlier == 0))

    @classmethod
    def of_draws(cls, ran: ArrayLike, chance: Floats, success: ArrayLike, stakes: Floats) -> "Evidence":
        """From episodes that ran one of the two by lot: the candidate (`ran`) with probability `chance`.

        x = (success - centre) / chance for the candidate, and -(success - centre) / (1 - chance) otherwise.
        """
        own, won = np.asarray(ran, dtype=np.float64), np.asarray(success, dtype=np.float64)
        pooled = (_before(won) + 0.5) / (np.arange(len(won)) + 1)
        rate, baseline_rate = (
            (_before(won * mask) + _PRIOR_EPISODES * pooled) / (_before(mask) + _PRIOR_EPISODES)
            for mask in (own, 1 - own)
        )
        rest = 1 - chance
        centre = rest * rate + chance * baseline_rate
        # An episode weighs as much as the other side's chance, so that both rates cover the same hours.
        weights = own * rest, (1 - own) * chance
        rates = [float(weight @ won / weight.sum()) for weight in weights if weight.any()]
        return cls(
            gain=rates[0] - rates[1] if len(rates) == 2 else 0.0,
            estimates=(won - centre) * (own / chance - (1 - own) / rest),
            lowest=-np.maximum(centre / chance, (1 - centre) / rest),
            highest=np.maximum((1 - centre) / chance, centre / rest),
            variances=rate * (1 - rate) / chance + baseline_rate * (1 - baseline_rate) / rest,
            stakes=stakes,
        )

    def exceeds(self, gain: float) -> bool:
        """Whether the lower bound lies above `gain`. This is quicker than `interval`."""
        return self.gain > gain and self.log_margin(gain) > 0

    def interval(self) -> Interval:
        mirrored = replace(
            self, gain=-self.gain, estimates=-self.estimates, lowest=-self.highest, highest=-self.lowest
        )
        return self._lower_bound(), -mirrored._lower_bound()

    def _lower_bound(self) -> float:
        from scipy.optimize import brentq  # Its import would delay a robot's first decision.

        if not self.exceeds(-1.0):
            return -1.0
        if self.log_margin(self.gain) > 0:  # The gain has fallen since it was shown.
            return self.gain
        return float(brentq(self.log_margin, -1.0, self.gain, xtol=1e-5))

    def log_margin(self, gain: float) -> float:
        """log(the highest wealth so far * RISK), against the hypothesis that the gain is at most `gain`."""
        if not self.stakes.any():
            return -np.inf
        bets = np.minimum(
            _EFFECTS / (self.variances + _EFFECTS**2), _LARGEST_LOSS / np.maximum(gain - self.lowest, 1e-9)
        )
        steps = np.log1p(bets * (self.estimates - gain))
        growth = np.cumsum(steps, axis=1)
        with np.errstate(divide="ignore"):
            staked = np.logaddexp.accumulate(np.log(self.stakes * _EFFECT_SHARES) - growth + steps, axis=1)
        return float(np.logaddexp.reduce(growth + staked).max() + np.log(RISK))


def _before(values: Floats) -> Floats:
    """For each entry, the sum of those before it."""
    return np.cumsum(values) - values
