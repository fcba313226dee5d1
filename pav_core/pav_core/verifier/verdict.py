"""Whether to deploy a verifier, in the three answers that PAV gives."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 0.03
"""Success within this of the baseline's counts as the same."""
LEAST_SAVING = 0.1
"""A smaller share of the queries is not worth a verifier."""
FEWEST_EPISODES = 20
"""Of a task, for a verifier to leave the baseline in it."""
DEPLOY, MORE_ROLLOUTS = "deploy", "more rollouts"


class Verdict(NamedTuple):
    answer: str
    """`deploy`, `more rollouts` or `keep fixed:N`."""
    reason: str
    """One sentence."""

    @classmethod
    def keep(cls, baseline: int, reason: str) -> "Verdict":
        return cls(f"keep fixed:{baseline}", reason)

    def __str__(self) -> str:
        return f"Verdict: {self.answer}. {self.reason}"


def against_baseline(baseline: int, change: float, low: float, high: float, queries: float) -> str:
    """A `change` in the chance of success with its interval, and `queries` as a share of the baseline's."""
    points = f"{100 * change:+.1f} points of success ({100 * low:+.1f} to {100 * high:+.1f})"
    return f"{points} against fixed:{baseline}, at {100 * queries:.0f} % of its queries"


def lack_of_evidence(success: NDArray[np.bool_], horizons: Collection[int]) -> str:
    """Why these outcomes and distinct horizons can show nothing at all; empty if they can."""
    if success.all():
        return (
            f"All {len(success)} rollouts succeeded, so nothing shows where a horizon starts to hurt: "
            "add harder scenes, or see with `pav probe` whether a longer fixed horizon will do."
        )
    if not success.any():
        return f"All {len(success)} rollouts failed, so nothing shows what helps: check labels and policy."
    if len(horizons) == 1:
        return (
            f"Every query ran the one horizon {min(horizons)}, so nothing shows what another would do: "
            "record with the selector random and a baseline."
        )
    if len(success) < FEWEST_EPISODES:
        return f"{len(success)} rollouts are too few to leave a fixed horizon: record at least 50."
    return ""
