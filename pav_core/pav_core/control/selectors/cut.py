"""The cut: ending a prefix when the scene turns out otherwise than the verifier expected."""

import numpy as np

from pav_core.control.selectors.base import Look
from pav_core.policies.contexts import build_context
from pav_core.records.arrays import Floats
from pav_core.records.episode import Check
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.verifier.monitor.dynamics import DynamicsModel

_MOST_EARLY_CUTS = 2
"""In a row. After them a prefix lasts as long as the baseline's, so that a camera that has been moved, which
surprises at every look, cannot make the policy stutter."""


class CutMonitor:
    """Follows one episode."""

    def __init__(self, dynamics: DynamicsModel, source: str, baseline: int) -> None:
        """`source` builds the observations that `dynamics` takes."""
        self._dynamics, self._source, self._baseline = dynamics, source, baseline
        self._last: tuple[int, Observation | Floats] | None = None
        """The latest step that was seen. A query's pictures are encoded only at the first check."""
        self._surprised_prefixes = 0
        self._is_surprised: bool | None = None
        """In the running prefix; None before its first check."""

    def notice(self, step: int, observation: Observation) -> None:
        """A query is being made."""
        if self._is_surprised is not None:
            self._surprised_prefixes = self._surprised_prefixes + 1 if self._is_surprised else 0
        self._last, self._is_surprised = (step, observation), None

    def check(self, look: Look) -> Check:
        stride, decision, threshold = self._dynamics.stride, look.decision, float(self._dynamics.threshold)
        (since, before), self._last = self._last or (-1, look.context), (look.step, look.context)
        skipped = Check(look.step, 0.0, threshold, skipped=True)
        if not decision.step <= since < look.step or (look.step - since) % stride:
            return skipped
        if isinstance(before, Observation):
            try:
                before = build_context(self._source, before)
            except PavError:
                return skipped
        actions = np.asarray(decision.actions[since - decision.step : look.step - decision.step])
        blocks = actions.reshape(-1, stride, actions.shape[1])
        surprise = self._dynamics.surprise(before, blocks, look.context)
        self._is_surprised = self._is_surprised or surprise > threshold
        may_cut = self._surprised_prefixes < _MOST_EARLY_CUTS or look.step - decision.step >= self._baseline
        return Check(look.step, surprise, threshold, self._is_surprised and may_cut)
