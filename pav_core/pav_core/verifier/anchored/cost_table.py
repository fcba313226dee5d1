"""From the harm that lies along a chunk to the horizon that meets least of it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.records.proposal import Choice
from pav_core.verifier.anchored.candidates import candidate_horizons
from pav_core.verifier.anchored.staleness import age_staleness, displacement_staleness

_LEAST_DISPLACEMENT = 0.5
"""In blocks at the usual speed. A prefix that is shorter than the baseline must come this far."""


class Stops(NamedTuple):
    """Where a query could be made: now, at each candidate, and for as long again after the chunk."""

    steps: Indices
    """(1 + L,), with L legs between them."""
    candidates: Indices
    """(C,)."""
    blocks: Indices
    """(1 + L,): in which each lies. The last block stands for all that follows it."""
    ages: Floats
    """(2, 1 + C, L): the doses of age in each leg, by the stop of the last query."""
    horizons: Indices
    """(1 + C, L): from each stop to the end of each leg."""


@cache
def stops(baseline: int, stride: int, chunk_length: int) -> Stops:
    candidates = candidate_horizons(baseline, stride, chunk_length)
    steps = np.concatenate([[0], candidates, candidates[-1] + stride * np.arange(1, len(candidates) + 1)])
    starts = steps[: len(candidates) + 1, None]
    totals = np.cumsum(age_staleness(baseline, np.maximum(np.arange(-1, steps[-1]), 0)), axis=1)
    ages = np.diff(totals[:, np.maximum(steps - starts, 0)])
    return Stops(steps, candidates, np.minimum(steps, chunk_length - 1) // stride, ages, steps[1:] - starts)


class CostTable(NamedTuple):
    """What N queries promise. Harm is in chance of success."""

    baseline: int
    stride: int
    hazards: Floats
    """(N, kinds, K): of one dose in each block."""
    alive: Floats
    """(N, K): the chance that the episode lasts into each block."""
    displacements: Floats
    """(N, H, A): see `MotionScale.displacements`."""
    bounds: Indices
    """(N, 2): the shortest and the longest horizon of which the rollouts say anything."""
    value: float = 0.0
    """Of a single query: the chance of success."""

    def horizons(self, price: float | Floats) -> Indices:
        """(N,): the horizons that do least harm, if each query costs `price` besides.

        It lays out all the queries along the chunk, and gives the first. So it looks again just before a
        delicate place, where a rule that saw only the next block would look too early.
        """
        at, price = self._stops, np.reshape(price, (-1, 1))
        last = len(at.candidates)
        queries = price * self.alive[:, at.blocks[1:]] + self.baseline * self.hazards[:, -1, at.blocks[1:]]
        costs = self._staleness() + queries[:, None]
        shortest, longest = self.bounds.T[..., None, None]
        # A baseline that is no whole number of blocks falls between the later stops.
        slack = np.minimum(np.arange(last + 1), 1)[:, None] * (self.stride - 1)
        allowed = (at.horizons >= np.maximum(shortest - slack, 1)) & (at.horizons <= longest + slack)
        allowed[:, 0, last:] = False
        # A look from the same pose shows nothing new, and a policy that pauses may start its pause again.
        has_moved = self._distances(at.steps[1:]) >= _LEAST_DISPLACEMENT * 2 * self.stride / self.baseline
        allowed &= has_moved | (at.horizons >= self.baseline - slack)
        costs = np.where(allowed, costs, np.inf)
        # Past the chunk, each step that is done saves what it would cost at its best steady horizon.
        steady = (costs[:, last, last:] / at.horizons[last, last:]).min(axis=1, keepdims=True)
        to_go = -np.nan_to_num(steady, posinf=0) * np.maximum(at.horizons[last], 0)
        for stop in range(last - 1, 0, -1):
            to_go[:, stop - 1] = (costs[:, stop] + to_go).min(axis=1)
        totals = (costs[:, 0] + to_go)[:, :last]
        chooses = (price[:, 0] > 0) & np.isfinite(totals).any(axis=1)
        return np.where(
            chooses, at.candidates[totals.argmin(axis=1)], min(self.baseline, self.displacements.shape[1])
        )

    def choice(self, price: float) -> Choice:
        """For a single query. A prefix's score is 1 less the harm that its staleness does."""
        horizon, length = int(self.horizons(price)[0]), self.displacements.shape[1]
        kept = np.clip(1 - np.append(0, self._staleness()[0, 0]), 0, 1)
        ends = np.arange(min(self.stride, length), length + 1, self.stride)
        *scores, score = np.interp([*ends, horizon], self._stops.steps, kept)
        q = 1 + np.diff(scores, prepend=1)
        return Choice(horizon, q, np.array(scores), float(score), value=self.value)

    @property
    def _stops(self) -> Stops:
        return stops(self.baseline, self.stride, self.displacements.shape[1])

    def _staleness(self) -> Floats:
        """(N, 1 + C, L): the harm from a query at each stop to the end of each leg."""
        at = self._stops
        lengths, hazards = np.diff(at.steps).astype(np.float32), self.hazards[:, :, None, at.blocks[:-1]]
        displacements = self._distances((at.steps[:-1] + at.steps[1:]) // 2)
        by_displacement = (
            hazards[:, 2] * displacement_staleness(displacements) * (lengths * (at.horizons > 0))
        )
        return np.cumsum(hazards[:, 0] * at.ages[0] + hazards[:, 1] * at.ages[1] + by_displacement, axis=2)

    def _distances(self, steps: Indices) -> Floats:
        """(N, 1 + C, steps): from each stop within the chunk."""
        at = self._stops
        starts, ends = self._come_to(at.steps[: len(at.horizons)]), self._come_to(steps)
        squares = np.square(starts).sum(axis=2)[..., None] + np.square(ends).sum(axis=2)[:, None]
        distances: Floats = np.sqrt(np.maximum(squares - 2 * starts @ ends.transpose(0, 2, 1), 0))
        return distances

    def _come_to(self, steps: Indices) -> Floats:
        """(N, steps, A). Past its end, a chunk goes on as in its last block."""
        last = self.displacements.shape[1] - 1
        velocity = (
            self.displacements[:, last] - self.displacements[:, max(last - self.stride, 0)]
        ) / self.stride
        beyond = np.maximum(steps - last, 0)[:, None].astype(np.float32)
        return self.displacements[:, np.minimum(steps, last)] + beyond * velocity[:, None]
