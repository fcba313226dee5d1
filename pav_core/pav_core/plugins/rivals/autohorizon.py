"""AutoHorizon (arXiv 2602.21445): execute as far as the attention between actions keeps advancing."""

import numpy as np
from pydantic import Field
from scipy.special import entr

from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings

_TINY = 1e-12
_LARGEST_QUANTILE = 0.999


class AutoHorizonSettings(Settings):
    hold: float = Field(0.3, ge=0, description="steps: a pointer that advances less has stopped")
    quantile: float = Field(0.9, ge=0, le=1, description="rows of higher entropy than this are ignored")
    run: int = Field(1, ge=1, description="rows in succession on which the pointer must stop")
    backward: bool = Field(
        True, description="execute the whole chunk when a backward pointer covers the rest"
    )
    max_horizon: int = Field(25, ge=1, description="steps")


class AutoHorizon(Rival[AutoHorizonSettings]):
    settings_type = AutoHorizonSettings
    needs = Needs(frozenset({"attention"}))
    grid = (
        "autohorizon:max_horizon=7",
        "autohorizon:max_horizon=12",
        "autohorizon:backward=false",
        "autohorizon:max_horizon=25",
        "autohorizon:run=3",
        "autohorizon:max_horizon=50",
    )

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        assert proposal.attention is not None
        attention = proposal.attention / np.maximum(proposal.attention.sum(axis=1, keepdims=True), _TINY)
        length = len(attention)
        forward, forward_stop = self._pointer(attention)
        mirrored, mirrored_stop = self._pointer(attention[::-1, ::-1])
        # As in the authors' code: both reaches count from the chunk's start, and the pointers must meet.
        backward = length - 1 - mirrored
        forward_reach, backward_reach = int(forward[forward_stop]) + 1, int(backward[mirrored_stop]) + 1
        covered = forward_reach + backward_reach >= length and (backward[::-1] - forward <= 1).any()
        horizon = length if covered and self.settings.backward else max(forward_reach, 1)
        return Choice(min(horizon, self.settings.max_horizon, len(proposal.actions)))

    def _pointer(self, attention: Floats) -> tuple[Floats, int]:
        """The expected key of each row, (H,), never falling; and the row at which it stops."""
        pointer = np.maximum.accumulate(attention @ np.arange(len(attention), dtype=attention.dtype))
        entropy = entr(attention).sum(axis=1)
        reliable = entropy <= np.quantile(entropy, min(self.settings.quantile, _LARGEST_QUANTILE))
        holds = reliable & (np.diff(pointer, prepend=0) < self.settings.hold)
        run = self.settings.run
        stops = (row for row in range(len(holds) - run + 1) if holds[row : row + run].all())
        return pointer, next(stops, len(holds) - 1)
