"""The counted episodes of one task, as arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.control.confidence import Evidence
from pav_core.control.verdict import Contest
from pav_core.records.arrays import Floats
from pav_core.records.episode import Assignment

EXPLORE = "explore"
"""In place of a candidate, for an episode that only teaches the next verifier and enters no comparison."""

_HALF_STAKED = 80
"""Episodes after which half of all stakes have been placed."""
_DUEL_CHANCE, _DUEL_WEIGHT = 0.4, 10
"""A draw in which the baseline and one other each have this chance is where a gain gets proven. For the
stakes it counts as so many episodes."""


class Entry(NamedTuple):
    assignment: Assignment
    success: bool
    queries: int
    steps: int


@dataclass(frozen=True)
class Ledger:
    """N episodes in order of time, and K candidates. The first candidate is the baseline."""

    names: tuple[str, ...]
    ran: NDArray[np.intp]
    """(N,): the index of each episode's candidate."""
    chances: Floats
    """(N, K): each candidate's probability in that draw."""
    success: Floats
    queries: Floats
    steps: Floats
    """These three are (N,)."""

    @classmethod
    def of(cls, entries: Sequence[Entry], names: Sequence[str]) -> "Ledger":
        """`names` starts with the baseline. Any other candidate that an entry mentions is added."""
        entries = [entry for entry in entries if entry.assignment.candidate != EXPLORE]
        draws = [entry.assignment for entry in entries]
        offers = defaultdict(list)  # Few sets of candidates occur, so each is laid out at once.
        for row, draw in enumerate(draws):
            offers[tuple(draw.chances)].append(row)
        every = dict.fromkeys(chain(names, *offers))
        every.pop(EXPLORE, None)
        column = {name: index for index, name in enumerate([*every, EXPLORE])}
        chances = np.zeros((len(draws), len(column)))
        for offered, rows in offers.items():
            values = np.fromiter(chain.from_iterable(draws[row].chances.values() for row in rows), np.float64)
            chances[np.ix_(rows, [column[name] for name in offered])] = values.reshape(
                len(rows), len(offered)
            )
        figures = np.fromiter(chain.from_iterable(entry[1:] for entry in entries), np.float64)
        ran = np.array([column[draw.candidate] for draw in draws], dtype=np.intp)
        return cls(tuple(every), ran, chances[:, :-1], *figures.reshape(-1, 3).T)

    def __len__(self) -> int:
        return len(self.ran)

    def __getitem__(self, part: slice) -> "Ledger":
        arrays = ("ran", "chances", "success", "queries", "steps")
        return replace(self, **{name: getattr(self, name)[part] for name in arrays})

    @cached_property
    def episodes(self) -> Floats:
        """(K,)."""
        return self._by_candidate(np.ones(len(self)))

    @cached_property
    def successes(self) -> Floats:
        """(K,)."""
        return self._by_candidate(self.success)

    @cached_property
    def mean_queries(self) -> Floats:
        """(K,); 0 for a candidate that has not run."""
        return self._by_candidate(self.queries) / np.maximum(self.episodes, 1)

    def contest(self, candidate: int, tolerance: float) -> Contest:
        """Against the baseline, over the episodes that ran one of the two when both had a chance."""
        own, baseline = self.chances[:, candidate], self.chances[:, 0]
        compared = ((self.ran == candidate) | (self.ran == 0)) & (own > 0) & (baseline > 0)
        staked = np.cumsum(self._stakes[:, candidate - 1])[compared]
        evidence = Evidence.of_draws(
            self.ran[compared] == candidate,
            own[compared] / (own + baseline)[compared],
            self.success[compared],
            np.diff(staked, prepend=0),
        )
        ratio = self.mean_queries[candidate] / self.mean_queries[0] if self.mean_queries[0] else 1.0
        return Contest(evidence, float(ratio), int(self.successes[candidate]), tolerance)

    @cached_property
    def _stakes(self) -> Floats:
        """(N, K - 1). They sum to under 1, however long the run and however many candidates join.

        At first they are spread evenly, and later they go to the candidates that are likely to run.
        """
        others = self.chances[:, 1:]
        is_duel = np.minimum(self.chances[:, 0], others.max(axis=1, initial=0)) >= _DUEL_CHANCE
        clock = np.cumsum(np.where(is_duel, _DUEL_WEIGHT, 1))
        placed = np.diff(clock / (clock + _HALF_STAKED), prepend=0)
        favour = np.where(others > 0, others ** np.minimum(4 * clock[:, None] / _HALF_STAKED, 2), 0)
        return np.asarray(placed[:, None] * favour / np.maximum(favour.sum(axis=1, keepdims=True), 1e-12))

    def _by_candidate(self, values: Floats) -> Floats:
        return np.bincount(self.ran, values, len(self.names)).astype(np.float64)
