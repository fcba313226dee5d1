"""PACE (arXiv 2606.00537): query again where the planned motion slows between two phases."""

import numpy as np
from pydantic import Field
from scipy.signal import find_peaks, savgol_filter

from pav_core.control.selectors.rival import Rival
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.proposal import Choice, Proposal
from pav_core.records.settings import Settings

_POLYNOMIAL_ORDER = 3


class PaceSettings(Settings):
    threshold: float = Field(0, description="rad/s: the contrast that makes a speed valley a boundary")
    window: int = Field(11, gt=_POLYNOMIAL_ORDER, description="steps of Savitzky-Golay smoothing")
    spacing: int = Field(10, ge=1, description="steps between two valleys, at least")
    max_horizon: int | None = Field(None, ge=2, description="steps; the chunk's length by default")


class Pace(Rival[PaceSettings]):
    reads_joint_targets = True
    settings_type = PaceSettings
    grid = (
        "pace:0,window=5",
        "pace:0",
        "pace:0.005,max_horizon=15",
        "pace:0.002,max_horizon=25",
        "pace:0.01,max_horizon=25",
        "pace:0.01",
    )

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        longest = len(proposal.actions[: self.settings.max_horizon])
        speed = CONTROL_RATE * np.linalg.norm(np.diff(proposal.actions[:, :-1], axis=0), axis=1)
        window = min(self.settings.window, len(speed))
        if window > _POLYNOMIAL_ORDER:
            speed = savgol_filter(speed, window, _POLYNOMIAL_ORDER)
        for valley in find_peaks(-speed, distance=self.settings.spacing)[0]:
            contrast = speed[: valley + 1].max() - max(speed[0], speed[valley])
            if contrast >= self.settings.threshold:
                return Choice(min(int(valley) + 1, longest))
        return Choice(longest)
