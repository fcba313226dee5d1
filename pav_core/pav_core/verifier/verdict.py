"""The three answers that PAV gives. `pav_core.control.verdict` decides among them."""

from collections.abc import Sequence
from typing import NamedTuple

TOLERANCE = 0.03
"""The loss of success that a rule with fewer queries may bring."""
LEAST_SAVING = 0.1
"""A rule counts as cheaper if it saves at least this share of the queries."""
DEPLOY, MORE_ROLLOUTS = "deploy", "more rollouts"


class Verdict(NamedTuple):
    answer: str
    """`deploy`, `more rollouts` or `keep fixed:N`."""
    reason: str

    @classmethod
    def keep(cls, baseline: int, reason: str) -> "Verdict":
        return cls(f"keep fixed:{baseline}", reason)

    def __str__(self) -> str:
        return f"Verdict: {self.answer}. {self.reason}"


def overall_answer(answers: Sequence[str]) -> str:
    """Of several tasks: `more rollouts` if any is open, else `deploy` if any is that, else the first's."""
    if len(set(answers)) > 1 and {"", MORE_ROLLOUTS} & set(answers):
        return MORE_ROLLOUTS
    return DEPLOY if DEPLOY in answers else answers[0]
