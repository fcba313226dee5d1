"""What each way to query along a chunk would cost, and the horizon that begins the cheapest."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import (
    AGE,
    CALM_AGE,
    DISPLACEMENT,
    LOG_AGE,
    QUERY,
    age_staleness,
    displacement_staleness,
)


def candidate_horizons(baseline: int, stride: int, chunk_length: int) -> Indices:
    """The baseline and each whole number of blocks, ascending, as far as the chunk reaches."""
    return np.union1d([min(baseline, chunk_length)], np.arange(stride, chunk_length + 1, stride))


class Stops(NamedTuple):
    """Where a query could be made: now, at each of C candidates, and at as many stops past the chunk.

    The L = 2 C stretches between them are *legs*.
    """

    steps: Indices
    """(1 + L,)."""
    candidates: Indices
    """(C,)."""
    blocks: Indices
    """(1 + L,): the block in which each stop lies. The last block stands for all that follows it."""
    ages: Floats
    """(2, 1 + C, L): the summed log age and age of each leg, by the stop of the last query."""
    lengths: Floats
    """(1 + C, L): each leg's steps, or 0 if it lies before that stop."""
    horizons: Indices
    """(1 + C, L): the steps from each stop to the end of each leg."""
    slack: Indices
    """(1 + C, 1): by how much a later horizon may miss a bound. The baseline may fall between two stops."""
    samples: Indices
    """(1 + C + 2 L,): the stops in the chunk, then each leg's middle, then each leg's end."""


@cache
def stops(baseline: int, stride: int, chunk_length: int) -> Stops:
    candidates = candidate_horizons(baseline, stride, chunk_length)
    steps = np.concatenate([[0], candidates, candidates[-1] + stride * np.arange(1, len(candidates) + 1)])
    starts = steps[: len(candidates) + 1, None]
    totals = np.cumsum(age_staleness(baseline, np.maximum(np.arange(-1, steps[-1]), 0)), axis=1)
    return Stops(
        steps=steps,
        candidates=candidates,
        blocks=np.minimum(steps, chunk_length - 1) // stride,
        ages=np.diff(totals[:, np.maximum(steps - starts, 0)]),
        lengths=np.diff(steps).astype(np.float32) * (steps[1:] > starts),
        horizons=steps[1:] - starts,
        slack=(starts > 0) * (stride - 1),
        samples=np.concatenate([starts[:, 0], (steps[:-1] + steps[1:]) // 2, steps[1:]]),
    )


@dataclass(frozen=True)
class CostTable:
    """The costs along the chunks of N queries, in chance of success."""

    baseline: int
    stride: int
    coefficients: Floats
    """(kinds, P): what one unit of staleness costs in each phase."""
    phases: Floats
    """(N, P, K), weighted by the chance that the episode lasts into each block, which is the first row."""
    revision: Floats
    """(N, K): g."""
    displacements: Floats
    """(N, H, A)."""
    bounds: tuple[int, int]
    """The shortest and the longest horizon that the rollouts tried."""
    settings: AnchoredSettings

    @property
    def stops(self) -> Stops:
        return stops(self.baseline, self.stride, self.displacements.shape[1])

    @cached_property
    def hazards(self) -> Floats:
        """(N, kinds, K): what one unit of staleness costs in each block."""
        return self.coefficients @ self.phases

    @cached_property
    def revised(self) -> Floats:
        """(N, 1 + C, L): G, the largest g from each stop to the end of each leg."""
        at = self.stops
        return np.maximum.accumulate(self.revision[:, None, at.blocks[:-1]] * (at.lengths > 0), axis=2)

    @cached_property
    def staleness_costs(self) -> Floats:
        """(N, 1 + C, L): of running from a query at each stop to the end of each leg."""
        at, revised = self.stops, self.revised
        hazards = self.hazards[:, :, None, at.blocks[:-1]]
        moved = displacement_staleness(self._distances[..., : len(at.steps) - 1]) * at.lengths
        stale = (
            hazards[:, LOG_AGE] * at.ages[0] + hazards[:, AGE] * at.ages[1] + hazards[:, DISPLACEMENT] * moved
        )
        costs: Floats = (revised * stale + (1 - revised) * hazards[:, CALM_AGE] * at.ages[1]).cumsum(axis=2)
        return costs

    @cached_property
    def allowed(self) -> NDArray[np.bool_]:
        """(N, 1 + C, L): which of those prefixes may be chosen."""
        at, (shortest, longest), last = self.stops, self.bounds, len(self.stops.candidates)
        is_calm = (self.revised < self.settings.calm) & (at.horizons <= at.candidates[-1])
        allowed = (at.horizons >= np.maximum(shortest - at.slack, 1)) & (
            is_calm | (at.horizons <= longest + at.slack)
        )
        allowed[:, 0, last:] = False
        # A look from the same pose shows nothing new, and a policy that pauses may start its pause again.
        least = self.settings.least_displacement * 2 * self.stride / self.baseline
        allowed &= (self._distances[..., 2 * last :] >= least) | (at.horizons >= self.baseline - at.slack)
        return allowed

    def horizons(self, price: float | Floats) -> Indices:
        """(N,): the horizons that begin the cheapest sequences of queries, if each query costs `price` more.

        Because it lays out all the queries along the chunk, it looks again just before a delicate block. A
        rule that saw only the next block would look too early.
        """
        at, price = self.stops, np.asarray(price, np.float32).reshape(-1, 1)
        last, ends = len(at.candidates), at.blocks[1:]
        queries = price * self.phases[:, 0, ends] + self.baseline * self.hazards[:, QUERY, ends]
        costs = np.where(self.allowed, self.staleness_costs + queries[:, None], np.inf)
        # Each step that is done past the chunk saves what it would cost at the best steady horizon there.
        steady = (costs[:, last, last:] / at.horizons[last, last:]).min(axis=1, keepdims=True)
        to_go = -np.where(steady < np.inf, steady, 0) * np.maximum(at.horizons[last], 0)
        for stop in range(last - 1, 0, -1):
            np.minimum.reduce(costs[:, stop] + to_go, axis=1, out=to_go[:, stop - 1])
        totals = (costs[:, 0] + to_go)[:, :last]
        chooses = (price[:, 0] > 0) & (totals.min(axis=1) < np.inf)
        stay = min(self.baseline, self.displacements.shape[1])
        return np.where(chooses, at.candidates[totals.argmin(axis=1)], stay)

    @cached_property
    def _distances(self) -> Floats:
        """(N, 1 + C, 2 L): from each stop in the chunk to each leg's middle, and then to each leg's end."""
        at, moved = self.stops, self.displacements
        last, count = moved.shape[1] - 1, len(at.horizons)
        # Past its end, a chunk goes on as in its last block.
        velocity = (moved[:, last] - moved[:, max(last - self.stride, 0)]) / self.stride
        beyond = np.maximum(at.samples - last, 0)[:, None].astype(np.float32)
        points = moved[:, np.minimum(at.samples, last)] + beyond * velocity[:, None]
        squares = np.square(points).sum(axis=2)
        products = points[:, :count] @ points[:, count:].transpose(0, 2, 1)
        distances: Floats = np.sqrt(
            np.maximum(squares[:, :count, None] + squares[:, None, count:] - 2 * products, 0)
        )
        return distances
