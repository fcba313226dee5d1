"""The ways to choose horizons among which `learn` draws."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats

_RUNGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_CLOSEST = 1.2
"""A rung within this ratio of the baseline or of the whole chunk is left out: no episodes tell them apart."""
_LONGEST_STEP = 2.1
"""A horizon is tried only within this ratio of one that has run."""
_EPISODES_BEFORE_A_STEP = 2


@dataclass(frozen=True)
class Candidate:
    name: str
    """As the bags record it."""
    horizon: float
    """Steps: the fixed horizon, or the mean horizon that the verifier expects to choose."""
    anchor: float
    """The fixed horizon whose success it is expected to have, before it has run."""
    verifier: Path | None = None
    operating_point: float = 0.0
    is_trained: bool = False
    """Whether `learn` trained it, and not the user."""
    is_retired: bool = False
    """Whether a later verifier has taken its place. It then runs only while it leads."""

    @classmethod
    def fixed(cls, horizon: int) -> "Candidate":
        return cls(f"fixed:{horizon}", horizon, horizon)


def fixed_horizons(baseline: int, chunk_length: int) -> list[Candidate]:
    """The baseline first, then a ladder from one step to the whole chunk, with about two rungs an octave."""
    ends = {baseline, chunk_length}
    rungs = {
        rung
        for rung in _RUNGS
        if rung < chunk_length and all(max(rung / end, end / rung) >= _CLOSEST for end in ends)
    }
    return [Candidate.fixed(horizon) for horizon in (baseline, *sorted((rungs | ends) - {baseline}))]


def within_reach(candidates: list[Candidate], episodes: Floats) -> NDArray[np.bool_]:
    """(K,): the bounded steps. A verifier is within reach once its mean horizon is."""
    octaves = np.log2([candidate.horizon for candidate in candidates])
    is_known = episodes >= _EPISODES_BEFORE_A_STEP
    is_known[0] = True
    return np.asarray(np.abs(octaves[:, None] - octaves[is_known]).min(axis=1) <= np.log2(_LONGEST_STEP))
