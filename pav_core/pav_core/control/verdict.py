"""From measured episodes to `deploy`, `keep fixed:N` or `more rollouts`. Every command decides here."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from pav_core.control.confidence import RISK, Evidence, Interval
from pav_core.verifier.verdict import LEAST_SAVING, TOLERANCE

MOST_EPISODES_ADVISED = 5000

_ADVISED = np.array(
    [10, 20, 30, 50, 75, 100, 150, 200, 300, 400, 500, 750, 1000, 1500, 2000, 3000, 4000, 5000]
)
_TYPICAL_GAIN = 0.15
"""The standard deviation of gains, before any episode."""
_PRICE_OF_LOOKING = 1.5
"""log(wealth) that the sequence needs beyond a single test, since it does not know the best bet."""


@dataclass(frozen=True)
class Contest:
    """One candidate against the baseline."""

    evidence: Evidence
    query_ratio: float
    """The candidate's mean queries over the baseline's."""
    successes: int
    """The candidate's."""
    tolerance: float = TOLERANCE
    """The loss of success that a cheaper rule may bring."""

    @cached_property
    def interval(self) -> Interval:
        return self.evidence.interval()

    @property
    def is_cheaper(self) -> bool:
        return self.query_ratio <= 1 - LEAST_SAVING

    @cached_property
    def is_won(self) -> bool:
        """Whether it is shown to succeed more often, or to be cheaper at a loss within the tolerance."""
        return self.successes > 0 and self.evidence.exceeds(self._mark)

    @property
    def is_lost(self) -> bool:
        """Whether it is shown to succeed less often, or to be no cheaper at a gain within the tolerance."""
        return not self.is_won and self.interval[1] < self._mark + self.tolerance

    def episodes_needed(
        self, variance: float, belief: tuple[float, float] | None = None, chance: float = 0.8
    ) -> int | None:
        """Further episodes after which it is won or lost with that `chance`; None past the most advised.

        `variance` is that of the gain's estimate from one further episode. `belief` is the mean and the
        variance of the true gain. By default that is as uncertain as the evidence leaves it, so a few lucky
        episodes do not promise a quick end.
        """
        evidence, added = self.evidence, _ADVISED / variance
        known = float(np.sum(1 / np.maximum(evidence.variances, 1e-3)))
        precision, total = known + _TYPICAL_GAIN**-2, known + added
        gain, uncertainty = belief or (evidence.gain * known / precision, 1 / precision)
        mean = (evidence.gain * known + gain * added) / total
        deviation = added / total * np.sqrt(uncertainty + 1 / added)
        wealth = _PRICE_OF_LOOKING - math.log(RISK * max(float(evidence.stakes.sum()), 0.01))
        reach = np.maximum(np.sqrt(2 * wealth / total), wealth / (len(evidence.estimates) + _ADVISED))
        won = ndtr((mean - reach - self._mark) / deviation)
        lost = ndtr((self._mark + self.tolerance - mean - reach) / deviation)
        enough = _ADVISED[won + lost >= chance]
        return int(enough[0]) if len(enough) else None

    def figures(self, baseline: str) -> str:
        return (
            f"{in_points(self.evidence.gain, self.interval)} of success against {baseline}, "
            f"at {100 * self.query_ratio:.0f} % of its queries"
        )

    @property
    def _mark(self) -> float:
        return -self.tolerance if self.is_cheaper else 0.0


def in_points(gain: float, interval: Interval) -> str:
    own, low, high = (round(100 * one, 1) + 0.0 for one in (gain, *interval))  # The sum turns -0.0 into 0.0.
    return f"{own:+.1f} points ({low:+.1f} to {high:+.1f})"


def about(episodes: int | None) -> str:
    """For a count from `episodes_needed`."""
    return f"about {episodes:,}" if episodes else f"over {MOST_EPISODES_ADVISED:,}"
