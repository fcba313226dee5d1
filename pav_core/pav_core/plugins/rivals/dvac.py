"""DVAC (arXiv 2606.03847): stop before the first action on which the denoising steps disagree."""

from collections import deque

import numpy as np
from pydantic import Field

from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings


class DvacSettings(Settings):
    alpha: float = Field(-0.5, description="standard deviations above the recent mean variance")
    min_horizon: int = Field(5, ge=1, description="steps")
    max_horizon: int = Field(40, ge=1, description="steps")
    tail: int = Field(5, ge=2, description="last denoising steps that are compared")
    history: int = Field(5, ge=1, le=1000, description="earlier queries that set the threshold")


class Dvac(Rival[DvacSettings]):
    settings_type = DvacSettings
    needs = Needs(frozenset({"estimates"}))
    grid = (
        "dvac:-0.5",
        "dvac:0,max_horizon=20",
        "dvac:0",
        "dvac:1,max_horizon=25",
        "dvac:2,min_horizon=1",
        "dvac:2",
    )

    def reset(self, rng: np.random.Generator) -> None:
        self._history: deque[Floats] = deque(maxlen=self.settings.history)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        assert proposal.estimates is not None
        variance = proposal.estimates[-self.settings.tail :].var(axis=0).sum(axis=-1)
        # The first query has no history. Judging it by its own variances costs no extra query.
        recent = np.concatenate(self._history or [variance])
        self._history.append(variance)
        stable = variance <= recent.mean() + self.settings.alpha * recent.std()
        horizon = max(int(np.logical_and.accumulate(stable).sum()), self.settings.min_horizon)
        return Choice(min(horizon, self.settings.max_horizon, len(proposal.actions)))
