"""Which episodes train, which validate, and how batches are drawn (Appendix A.2)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Indices
from pav_core.records.episode import EpisodeInfo
from pav_core.verifier.usable import initial_state, states_by_task


class Split(NamedTuple):
    training: Indices
    validation: Indices
    test: Indices


def split_episodes(
    infos: Sequence[EpisodeInfo], validation_share: float, test_share: float, seed: int
) -> Split:
    """Split each task's initial states, so that all episodes from one of them stay together."""
    rng = np.random.default_rng(seed)
    parts = {}
    for task, states in states_by_task(infos).items():
        validation = round(validation_share * len(states))
        test = min(round(test_share * len(states)), len(states) - validation - 1)
        sizes = [len(states) - validation - test, validation, test]
        for state, part in zip(states, rng.permutation(np.repeat(range(3), sizes)), strict=True):
            parts[task, state] = part
    assigned = np.array([parts[info.task, initial_state(info)] for info in infos])
    return Split(*(np.flatnonzero(assigned == part) for part in range(3)))


def draw_epoch(
    episodes: Indices, success: NDArray[np.bool_], balance: bool, rng: np.random.Generator
) -> Indices:
    """As many draws as `episodes`: each once, or with replacement and equal mass for the two outcomes."""
    if not balance:
        return rng.permutation(episodes)
    outcome = success[episodes].astype(int)
    weights = 1 / np.bincount(outcome)[outcome]
    return rng.choice(episodes, size=len(episodes), p=weights / weights.sum())
