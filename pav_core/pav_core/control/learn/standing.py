"""Which candidate leads in one task, and whether the search is over."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv

from pav_core.control.learn.belief import Belief
from pav_core.control.learn.candidates import Candidate, within_reach
from pav_core.control.learn.ledger import Ledger
from pav_core.control.learn.settings import LearnSettings
from pav_core.control.verdict import Contest
from pav_core.records.arrays import Floats
from pav_core.verifier.verdict import LEAST_SAVING

PATIENCE = 350
"""Episodes after the newest verifier joined, or without one after the first, at which the search ends."""

_FEWEST_TO_LEAD = 4
_SURE_OF_GAIN, _LEAST_GAIN = 0.8, 0.02
"""To lead, a candidate must beat the baseline with this probability, and by this much on average."""
_SURE_TO_REPLACE, _SURE_TO_REPLACE_PROVEN = 0.6, 0.85
"""The probability with which it must beat one that has run more often, or whose gain is proven."""
_SURE_OF_SAVING = 0.95
_NOTHING_TO_GAIN = 0.015
"""The search ends when the best candidate is expected to be no more than this ahead of the leader."""
_HOPELESS = 80
"""Episodes without one success, after which the search ends."""
_LONGEST_RACE = 400
"""A saving is sought only if so many episodes could show that it stays within the tolerance."""
_RECENT = (30, 100)
"""Episodes over which the leader is checked for having fallen behind the baseline."""
_QUANTILES = (np.arange(16) + 0.5) / 16


class Standing:
    """The candidates are the ledger's first K, and index 0 is the baseline."""

    def __init__(
        self, candidates: list[Candidate], ledger: Ledger, settings: LearnSettings, *, expects_more: bool
    ) -> None:
        """`expects_more` says that a verifier is still to join, so that the search cannot end yet."""
        self.candidates, self.ledger, self.settings = candidates, ledger, settings
        self._expects_more = expects_more
        self._contests: dict[int, Contest] = {}
        self.episodes = ledger.episodes[: len(candidates)]
        self.successes = ledger.successes[: len(candidates)]
        self.belief = Belief.fit(candidates, ledger)
        self._success = self.belief.success()
        self.expected = self._success.mean(axis=0)
        """(K,): the posterior mean of each chance of success."""

    def since_last_change(self) -> "Standing":
        """If the leader has lately fallen behind the baseline, what came before that no longer holds."""
        own, baseline = (np.flatnonzero(self.ledger.ran == index) for index in (self.leader, 0))
        for window in _RECENT if self.leader and len(baseline) else ():
            if len(own) > window and self._is_behind(own[-window:], baseline[-window:]):
                recent = self.ledger[own[-window] :]
                return Standing(self.candidates, recent, self.settings, expects_more=self._expects_more)
        return self

    def contest(self, candidate: int) -> Contest:
        if candidate not in self._contests:
            self._contests[candidate] = self.ledger.contest(candidate, self.settings.tolerance)
        return self._contests[candidate]

    @cached_property
    def queries(self) -> Floats:
        """(K,): mean queries an episode. For a candidate that has not run, as its horizon suggests."""
        steps = float(self.ledger.steps.mean()) if len(self.ledger) else 1.0
        guessed = np.array([steps / candidate.horizon + 0.5 for candidate in self.candidates])
        return np.where(self.episodes > 0, self.ledger.mean_queries[: len(guessed)], guessed)

    @cached_property
    def affordable(self) -> NDArray[np.bool_]:
        affordable = self.queries <= (self.settings.max_queries or np.inf)
        affordable[0] = True
        return affordable

    @cached_property
    def open(self) -> NDArray[np.bool_]:
        """(K,): those that the next episode may run."""
        current = np.array([not candidate.is_retired for candidate in self.candidates])
        is_open = within_reach(self.candidates, self.episodes) & self.affordable & current
        is_open[self.leader] = True
        return is_open

    @cached_property
    def most_successful(self) -> int:
        """The baseline, unless another is likely to be better. A proven gain is not given up lightly."""
        gains = self._success - self._success[:, :1]
        is_better = ((gains > 0).mean(axis=0) >= _SURE_OF_GAIN) & (gains.mean(axis=0) >= _LEAST_GAIN)
        better = np.flatnonzero(is_better & self.affordable & (self.episodes >= _FEWEST_TO_LEAD))
        if not len(better):
            return 0
        ranked = better[np.argsort(self._success.std(axis=0)[better] / 2 - self.expected[better])]
        behind = (self._success[:, ranked[:1]] > self._success[:, ranked]).mean(axis=0)
        for index in ranked[behind < _SURE_TO_REPLACE_PROVEN]:
            if self.contest(index).evidence.exceeds(0):
                return int(index)
        # Among equals the most run, so that the evidence for one of them adds up.
        return int(max(ranked[behind < _SURE_TO_REPLACE], key=self.episodes.__getitem__))

    @cached_property
    def leader(self) -> int:
        """The most successful, or the cheapest whose own episodes keep it within the tolerance of that."""
        best, tolerance = self.most_successful, self.settings.tolerance
        is_cheaper = self.affordable & (self.queries <= (1 - LEAST_SAVING) * self.queries[best])
        # A shorter run of successes is too easily luck.
        has_run = (self.episodes * tolerance >= 1.5) & (self.successes > 0)
        is_plausible = self.expected >= self.expected[best] - tolerance
        for index in sorted(
            np.flatnonzero(is_cheaper & has_run & is_plausible), key=self.queries.__getitem__
        ):
            if all(self._keeps_up(int(index), other) >= _SURE_OF_SAVING for other in {best, 0}):
                return int(index)
        return best

    @cached_property
    def challenger(self) -> int | None:
        """The cheaper candidate that is most worth a run of episodes, where these could show a saving."""
        best, tolerance = self.most_successful, self.settings.tolerance
        rate = (self.successes[best] + 0.5) / (self.episodes[best] + 1)
        if rate < 0.5 or 2 * 1.645**2 * rate * (1 - rate) > _LONGEST_RACE * tolerance**2:
            return None
        savings = 1 - self.queries / self.queries[self.leader]
        # As if each had already run 20 episodes as well as the best, so that an untried one has a chance.
        wins, losses = self.successes + 20 * rate, self.episodes - self.successes + 20 * (1 - rate)
        hopes = 1 - betainc(wins, losses, rate - tolerance / 3)
        worth = np.where(self.open & (savings >= LEAST_SAVING) & (hopes >= 0.3), savings * hopes**2, 0)
        return int(worth.argmax()) if worth.any() else None

    @cached_property
    def room(self) -> float:
        """By how much the best open candidate is expected to be ahead of the most successful so far."""
        ahead = self._success[:, self.open].max(axis=1) - self._success[:, self.most_successful]
        return float(np.maximum(ahead, 0).mean())

    @cached_property
    def patience_left(self) -> int:
        """Episodes until the search ends in any case, unless another verifier joins."""
        offered = self.ledger.chances[:, : len(self.candidates)] > 0
        joined: dict[object, int] = {}
        for index, candidate in enumerate(self.candidates):
            if candidate.verifier:
                first = int(offered[:, index].argmax()) if offered[:, index].any() else len(self.ledger)
                joined[candidate.verifier] = min(first, joined.get(candidate.verifier, first))
        return max(0, max(joined.values(), default=0) + PATIENCE - len(self.ledger))

    @cached_property
    def is_settled(self) -> bool:
        if self._expects_more or len(self.ledger) < 20:
            return False
        if not self.ledger.success.any():
            return len(self.ledger) >= _HOPELESS
        return not self.patience_left or (self.room <= _NOTHING_TO_GAIN and self.challenger is None)

    def _keeps_up(self, candidate: int, other: int) -> float:
        """P(its success is within the tolerance of the other's), by their own episodes alone."""
        wins, losses = self.successes + 0.5, self.episodes - self.successes + 0.5  # Jeffreys' prior.
        marks = np.clip(betaincinv(wins[other], losses[other], _QUANTILES) - self.settings.tolerance, 0, 1)
        return float(1 - betainc(wins[candidate], losses[candidate], marks).mean())

    def _is_behind(self, own: NDArray[np.intp], baseline: NDArray[np.intp]) -> bool:
        """By more than the tolerance and 2.5 standard errors."""
        mine, theirs = self.ledger.success[own], self.ledger.success[baseline]
        pooled = (mine.sum() + theirs.sum() + 0.5) / (len(mine) + len(theirs) + 1)
        error = math.sqrt(pooled * (1 - pooled) * (1 / len(mine) + 1 / len(theirs)))
        return bool(theirs.mean() - mine.mean() > max(self.settings.tolerance, 2.5 * error))
