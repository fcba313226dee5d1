"""Collection that keeps most of the baseline's success, and still shows what other horizons would do."""

from dataclasses import replace

import numpy as np

from pav_core.control.selectors.base import Selector
from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import EpisodeInfo
from pav_core.records.proposal import Choice, Proposal

_SHORTEST, _LONGEST = 1 / 3, 4.0
"""The bounds of a horizon, as factors on the one that is explored around."""
_SCALES = np.linspace(0, 1, 8)
"""The exploration scales of a stretch, from the lower bound to the upper."""
_JITTER = 0.5
"""Octaves by which each query scatters around its stretch's scale."""
_STRETCHES = 8
"""In the step limit, which is often twice an episode. A stretch lasts a quarter of a chunk to a whole one."""


class Explore(Selector):
    """Draws horizons from a third to four times those of the baseline, or of an earlier verifier.

    It keeps to short or to long horizons for a stretch of the episode at a time. One label could not tell
    single queries apart, and one scale throughout would not show where it does harm.
    """

    def __init__(self, guide: Selector, baseline: int, stride: int) -> None:
        """A `baseline` of 0 leaves it to the guide, which has one for each task."""
        self.guide, self.baseline, self.stride, self.needs = guide, baseline, stride, guide.needs
        self.control_rate = guide.control_rate

    def assign(self, info: EpisodeInfo) -> tuple[Selector, EpisodeInfo]:
        return self, replace(info, baseline=self.baseline or self.guide.assign(info)[1].baseline)

    def reset(self, rng: np.random.Generator) -> None:
        self.guide.reset(rng)
        self._rng = rng
        self._scale, self._steps_left, self._max_steps = 0, 0.0, np.inf

    def start(self, info: EpisodeInfo) -> None:
        self.guide.start(info)
        self._max_steps = info.max_steps

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        guided, length = self.guide.select(proposal, state), len(proposal.actions)
        horizons = _horizons_around(guided.horizon, self.stride, length)
        odds = _chances_by_scale(horizons, guided.horizon)
        chances = np.zeros(length)
        chances[horizons - 1] = odds.mean(axis=0)
        if self._steps_left <= 0:
            stretch = np.clip(self._max_steps / _STRETCHES, length / 4, length)
            self._steps_left = stretch * self._rng.uniform(0.5, 1.5)
            self._scale = int(self._rng.integers(len(_SCALES)))
        horizon = int(self._rng.choice(horizons, p=odds[self._scale]))
        self._steps_left -= horizon
        reason = f"Drawn by chance around {guided.horizon} steps, to learn what other horizons do."
        return replace(guided, horizon=horizon, chances=chances, reason=reason)


def _horizons_around(centre: int, stride: int, chunk_length: int) -> Indices:
    """The centre, and each whole number of blocks within the bounds. Below one block, finer steps."""
    spacing = stride if stride <= centre else max(1, centre // 2)
    horizons = np.union1d([centre], np.arange(spacing, chunk_length + 1, spacing))
    return horizons[(horizons >= _SHORTEST * centre) & (horizons <= _LONGEST * centre)]


def _chances_by_scale(horizons: Indices, centre: int) -> Floats:
    """(scales, horizons); each row sums to 1."""
    octaves = np.log2(horizons / centre)
    low, high = octaves[0], octaves[-1]
    even = low + (high - low) * _SCALES
    # Most stretches stay close. A few bold ones teach as much as many middling ones, and cost less.
    centres = even * np.abs(even) / np.maximum(np.where(even < 0, -low, high), 1e-9)
    borders = (octaves[1:] + octaves[:-1]) / 2
    below = (1 + np.tanh(0.85 * (borders - centres[:, None]) / _JITTER)) / 2
    return np.diff(below, axis=1, prepend=0, append=1)
