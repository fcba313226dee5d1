"""The horizons among which a verifier with a baseline chooses."""

import numpy as np

from pav_core.records.arrays import Indices


def candidate_horizons(baseline: int, stride: int, chunk_length: int) -> Indices:
    """The baseline and each whole number of blocks, ascending, as far as the chunk reaches."""
    return np.union1d([min(baseline, chunk_length)], np.arange(stride, chunk_length + 1, stride))
