"""Collection that keeps most of the baseline's success, and still shows what other horizons would do."""

from dataclasses import replace

import numpy as np

from pav_core.control.selectors.base import Selector
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.proposal import Choice, Proposal
from pav_core.verifier.anchored.candidates import candidate_horizons

_SHORTEST, _LONGEST = 1 / 3, 4.0
"""The range of a stretch's boldness, as a factor on the horizon that is explored around."""
_SCALES = np.linspace(0, 1, 8)
_JITTER = 0.5
"""Octaves by which each query scatters around that."""
_STRETCHES = 8
"""In the step limit, which is often twice an episode. A stretch lasts a quarter of a chunk to a whole one."""


class Explore(Selector):
    """Draws horizons around those of `guide`: the baseline, or a verifier from an earlier round.

    It is timid or bold for a stretch of the episode at a time. The one label could not tell single queries
    apart, and boldness throughout would not show where it does harm.
    """

    def __init__(self, guide: Selector, baseline: int, stride: int) -> None:
        self.guide, self.baseline, self.stride, self.needs = guide, baseline, stride, guide.needs

    def reset(self, rng: np.random.Generator) -> None:
        self.guide.reset(rng)
        self._rng = rng
        self._scale, self._steps_left, self._max_steps = 0, 0.0, np.inf

    def start(self, info: EpisodeInfo) -> None:
        self.guide.start(info)
        self._max_steps = info.max_steps

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        guided = self.guide.select(proposal, state)
        horizons = candidate_horizons(self.baseline, self.stride, len(proposal.actions))
        odds = _chances_by_scale(horizons, guided.horizon)
        chances = np.zeros(len(proposal.actions))
        chances[horizons - 1] = odds.mean(axis=0)
        if self._steps_left <= 0:
            stretch = np.clip(self._max_steps / _STRETCHES, len(chances) / 4, len(chances))
            self._steps_left = stretch * self._rng.uniform(0.5, 1.5)
            self._scale = int(self._rng.integers(len(_SCALES)))
        horizon = int(self._rng.choice(horizons, p=odds[self._scale]))
        self._steps_left -= horizon
        return replace(guided, horizon=horizon, chances=chances)


def _chances_by_scale(horizons: np.ndarray, around: int) -> Floats:
    """(levels of boldness, horizons); each row sums to 1."""
    octaves = np.log2(horizons / around)
    low, high = np.clip(np.log2([_SHORTEST, _LONGEST]), octaves[0], octaves[-1])
    even = low + (high - low) * _SCALES
    # Most stretches stay close. A few bold ones teach as much as many middling ones, and cost less.
    centres = even * np.abs(even) / np.maximum(np.where(even < 0, -low, high), 1e-9)
    borders = (octaves[1:] + octaves[:-1]) / 2
    below = (1 + np.tanh(0.85 * (borders - centres[:, None]) / _JITTER)) / 2
    return np.diff(below, axis=1, prepend=0, append=1)
