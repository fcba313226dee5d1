"""The recorded episodes as paths along which another rule can be walked."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.places import surviving
from pav_core.verifier.dataset import Queries


@dataclass(frozen=True)
class Tracks:
    """Each episode's executed prefixes and then the rest of its last chunk, all end to end: S steps."""

    stride: int
    chunk_length: int
    starts: Indices
    """(E,), like the next two."""
    ends: Indices
    """Where the episode ended."""
    lasts: Indices
    """Its last chunk's last step."""
    places: Floats
    """(S, P)."""
    positions: Floats
    """(S, A)."""

    @classmethod
    def lay(cls, queries: Queries, places: Floats, ways: Floats) -> "Tracks":
        """`places`, (N, P, K), are as `surviving` takes them, and `ways`, (N, H, A), are `Pace.ways`."""
        length = queries.chunk_length
        spans, left = np.diff(queries.step, append=0), queries.length - queries.step[queries.last]
        spans[queries.last] = np.maximum(left, length)
        firsts = spans.cumsum() - spans
        query = np.repeat(np.arange(len(spans)), spans)
        age = np.arange(len(query)) - firsts[query]
        now, then = np.minimum(age, length - 1), np.minimum(age + 1, length - 1)
        moves = (ways[query, then] - ways[query, now]).astype(np.float64)
        bounds = firsts[queries.first], firsts[queries.last] + left, (firsts + spans)[queries.last] - 1
        along = places[query, :, now // queries.stride], moves.cumsum(axis=0) - moves
        return cls(queries.stride, length, *bounds, *along)

    def ahead(self, episodes: Indices, steps: Indices) -> tuple[Floats, Floats]:
        """The places, (N, P, K), and the ways, (N, H, A), of chunks that follow the tracks from `steps`."""
        window = np.minimum(steps[:, None] + np.arange(self.chunk_length), self.lasts[episodes, None])
        middles = np.minimum(
            np.arange(0, self.chunk_length, self.stride) + self.stride // 2, self.chunk_length - 1
        )
        ways = (self.positions[window] - self.positions[steps, None]).astype(np.float32)
        return surviving(self.places[window[:, middles]].transpose(0, 2, 1)), ways
