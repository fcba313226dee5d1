"""An episode's queries as the charts show them. Damaged bags are shown too, so no value is trusted here."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pav_core.records.arrays import Floats
from pav_core.records.episode import Check, Decision, EpisodeRecord

_LARGEST = 1e12


@dataclass(frozen=True)
class Query:
    number: int
    """Counts from 1."""
    decision: Decision
    executed: int
    """Actions of the chunk that ran: the horizon, unless a cut or the episode's end came first."""
    cut: Check | None
    """The check that ended the prefix early."""

    @property
    def step(self) -> int:
        return self.decision.step

    @property
    def heading(self) -> str:
        horizon, length = self.decision.choice.horizon, len(self.decision.actions)
        return f"Query {self.number}: execute {horizon} of {length} actions"


def queries_of(record: EpisodeRecord) -> list[Query]:
    starts = [decision.step for decision in record.decisions]
    cuts = {int(np.searchsorted(starts, check.step)) - 1: check for check in record.checks if check.cut}
    queries = []
    for index, decision in enumerate(record.decisions):
        cut = cuts.get(index)
        end = cut.step if cut else step_count(record)
        executed = min(decision.choice.horizon, len(decision.actions), max(end - decision.step, 0))
        queries.append(Query(index + 1, decision, executed, cut))
    return queries


def step_count(record: EpisodeRecord) -> int:
    """Also right for a bag that lost some of its steps."""
    return max(
        [0, *(step.step + 1 for step in record.steps[-1:]), *(one.step for one in record.decisions[-1:])]
    )


def drawable(values: ArrayLike) -> Floats:
    """With 0 in place of NaN, and nothing so large that differences overflow."""
    return np.clip(np.nan_to_num(np.asarray(values, dtype=np.float64)), -_LARGEST, _LARGEST)
