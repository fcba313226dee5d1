"""Off-policy replay: what the rule would do at each price, if its plans followed the recorded paths."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.phases import surviving
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import KINDS, prefix_staleness, step_staleness
from pav_core.verifier.dataset import Queries

_BATCH = 256


@dataclass(frozen=True)
class Paths:
    """Some episodes end to end, S steps in all: each one's executed prefixes, then its last chunk's rest."""

    stride: int
    chunk_length: int
    starts: Indices
    """(E,), like the next two."""
    ends: Indices
    """Where the episode ended."""
    lasts: Indices
    """The last step of its last chunk."""
    phases: Floats
    """(S, P)."""
    revision: Floats
    """(S,)."""
    positions: Floats
    """(S, A)."""

    @classmethod
    def lay(
        cls,
        queries: Queries,
        phases: Floats,
        revision: Floats,
        displacements: Floats,
        stride: int,
        steps: int,
    ) -> "Paths":
        """Along evenly spaced episodes with about `steps` steps in all. `phases` are from `joined`."""
        length, spacing = queries.chunk_length, -(-queries.executed.sum() // steps)
        rows = np.flatnonzero(queries.episode % spacing == 0)
        first, last = (np.searchsorted(rows, one[::spacing]) for one in (queries.first, queries.last))
        spans = queries.executed[rows]
        left, spans[last] = spans[last], np.maximum(spans[last], length)
        offsets = spans.cumsum() - spans
        query, age = np.repeat(rows, spans), np.arange(spans.sum()) - np.repeat(offsets, spans)
        now, then = np.minimum(age, length - 1), np.minimum(age + 1, length - 1)
        moves = (displacements[query, then] - displacements[query, now]).astype(np.float64)
        bounds = offsets[first], offsets[last] + left, (offsets + spans)[last] - 1
        along = phases[query, :, now // stride], revision[query, now // stride], moves.cumsum(axis=0) - moves
        return cls(stride, length, *bounds, *along)

    def ahead(self, episodes: Indices, steps: Indices) -> tuple[Floats, Floats, Floats]:
        """The phases, revision and displacements of chunks that follow the paths from `steps`."""
        length = self.chunk_length
        window = np.minimum(steps[:, None] + np.arange(length), self.lasts[episodes, None])
        middles = window[:, np.minimum(np.arange(0, length, self.stride) + self.stride // 2, length - 1)]
        displacements = (self.positions[window] - self.positions[steps, None]).astype(np.float32)
        return self.phases[middles].transpose(0, 2, 1), self.revision[middles], displacements


class Replay(NamedTuple):
    """By price."""

    covariates: Floats
    """(prices, kinds, P): a step's mean staleness."""
    queries: Floats
    """(prices,): in an episode."""
    departures: Floats
    """(prices,): the share of horizons other than the baseline."""


def replay(
    paths: Paths,
    table_for: Callable[[Floats, Floats, Floats], CostTable],
    prices: Floats,
    settings: AnchoredSettings,
) -> Replay:
    """`table_for` takes the phases, the revision and the displacements of some chunks."""
    count = len(paths.starts)
    rule, episode = np.divmod(np.arange(len(prices) * count), count)
    step, phase_count = paths.starts[episode], paths.phases.shape[1]
    staleness, visits = np.zeros((len(step), len(KINDS), phase_count)), np.zeros((len(step), phase_count))
    queries, departures = np.zeros((2, len(step)))
    while len(going := np.flatnonzero(step < paths.ends[episode])):
        for rows in np.array_split(going, -(-len(going) // _BATCH)):
            phases, revision, displacements = paths.ahead(episode[rows], step[rows])
            table = table_for(surviving(phases, settings), revision, displacements)
            horizons = table.horizons(prices[rule[rows]])
            by_step = step_staleness(displacements, revision, table.baseline, table.stride)
            sums, steps = prefix_staleness(by_step, table.phases, horizons, table.baseline, table.stride)
            staleness[rows] += sums
            visits[rows] += steps
            queries[rows] += 1
            departures[rows] += horizons != table.baseline
            step[rows] += horizons

    def by_price(values: Floats) -> Floats:
        return np.add.reduceat(values, np.arange(0, len(step), count))

    covariates = by_price(staleness) / (by_price(visits)[:, None] + 1e-6)
    return Replay(covariates, by_price(queries) / count, by_price(departures) / by_price(queries))
