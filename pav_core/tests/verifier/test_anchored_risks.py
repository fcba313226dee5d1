"""Failures that end an episode and those that run out of steps, weighed apart."""

from dataclasses import replace

import numpy as np
import pytest
from corridor import Corridor

from pav_core.verifier.anchored.failure_modes import FailureModes
from pav_core.verifier.anchored.phases import PHASE_FEATURES
from pav_core.verifier.anchored.staleness import KINDS
from pav_core.verifier.dataset import Queries

EPISODES = 800


def exposure(staleness):
    values = np.zeros((len(staleness), len(KINDS), len(PHASE_FEATURES)), np.float32)
    values[:, 0, 0], values[:, -1, 0] = staleness, -np.asarray(staleness)
    return values


def test_a_horizon_in_the_middle_is_found_where_each_side_fails_in_its_own_way():
    rng = np.random.default_rng(0)
    staleness = rng.uniform(-2, 2, EPISODES)
    odds = np.column_stack([np.ones(EPISODES), np.exp(2 * staleness - 2), np.exp(-2 * staleness - 2)])
    ending = (rng.random((EPISODES, 1)) * odds.sum(axis=1, keepdims=True) > odds.cumsum(axis=1)).sum(axis=1)
    few = Queries.read(Corridor().rollouts(1))
    queries = replace(
        few, infos=few.infos * EPISODES, success=ending == 0, length=np.where(ending == 2, 200, 90)
    )
    modes = FailureModes.fit_posterior(queries, exposure(staleness), rng)
    chances = [modes.success(exposure([one])[:, None]).mean() for one in (-1.5, 0, 1.5)]
    assert chances == pytest.approx([0.27, 0.79, 0.27], abs=0.07)


def test_a_task_without_failures_still_has_something_to_lose():
    queries = Queries.read(Corridor(age_risk=0, best=1).rollouts(30))
    modes = FailureModes.fit_posterior(queries, exposure(np.zeros(30)), np.random.default_rng(0))
    near, far = (modes.success(np.maximum(exposure([one]), 0)[:, None]).mean() for one in (0, 30))
    assert near > 0.9 > far
