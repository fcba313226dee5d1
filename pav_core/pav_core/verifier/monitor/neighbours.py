"""Nearest neighbours by brute force, in NumPy, so that deployment need not load scikit-learn."""

import numpy as np

from pav_core.records.arrays import Floats, Indices

_BATCH = 512


def nearest(
    points: Floats, remembered: Floats, count: int, episodes: tuple[Indices, Indices] | None = None
) -> Indices:
    """(N, count): rows of `remembered`, in no order. Given the episodes of both, those of other episodes."""
    lengths, found = np.einsum("mp,mp->m", remembered, remembered), []
    for first in range(0, len(points), _BATCH):
        rows = slice(first, first + _BATCH)
        distances = lengths - 2 * points[rows] @ remembered.T
        if episodes:
            distances[episodes[0][rows, None] == episodes[1]] = np.inf
        found.append(np.argpartition(distances, count - 1, axis=1)[:, :count].copy())
    return np.concatenate(found)
