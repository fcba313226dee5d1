"""The recorded episodes as paths along which another rule can be walked."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.phases import surviving
from pav_core.verifier.dataset import Queries


@dataclass(frozen=True)
class Paths:
    """Each episode's executed prefixes and then the rest of its last chunk, all end to end: S steps."""

    stride: int
    chunk_length: int
    starts: Indices
    """(E,), like the next two."""
    ends: Indices
    """Where the episode ended."""
    lasts: Indices
    """Its last chunk's last step."""
    phases: Floats
    """(S, P)."""
    positions: Floats
    """(S, A)."""

    @classmethod
    def lay(cls, queries: Queries, phases: Floats, displacements: Floats) -> "Paths":
        """`phases`, (N, P, K), are as `surviving` takes them, and `displacements`, (N, H, A), are `MotionScale.displacements`."""
        length = queries.chunk_length
        spans, left = np.diff(queries.step, append=0), queries.length - queries.step[queries.last]
        spans[queries.last] = np.maximum(left, length)
        firsts = spans.cumsum() - spans
        query = np.repeat(np.arange(len(spans)), spans)
        age = np.arange(len(query)) - firsts[query]
        now, then = np.minimum(age, length - 1), np.minimum(age + 1, length - 1)
        moves = (displacements[query, then] - displacements[query, now]).astype(np.float64)
        bounds = firsts[queries.first], firsts[queries.last] + left, (firsts + spans)[queries.last] - 1
        along = phases[query, :, now // queries.stride], moves.cumsum(axis=0) - moves
        return cls(queries.stride, length, *bounds, *along)

    def ahead(self, episodes: Indices, steps: Indices) -> tuple[Floats, Floats]:
        """The places, (N, P, K), and the ways, (N, H, A), of chunks that follow the tracks from `steps`."""
        window = np.minimum(steps[:, None] + np.arange(self.chunk_length), self.lasts[episodes, None])
        middles = np.minimum(
            np.arange(0, self.chunk_length, self.stride) + self.stride // 2, self.chunk_length - 1
        )
        displacements = (self.positions[window] - self.positions[steps, None]).astype(np.float32)
        return surviving(self.phases[window[:, middles]].transpose(0, 2, 1)), displacements
