"""The anchored recipe's doses, its choice of a horizon, and its replay of a rule over recorded episodes."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from corridor import CHUNK, Corridor
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.paths import Paths
from pav_core.verifier.anchored.replay import replay
from pav_core.verifier.anchored.staleness import KINDS, block_count, staleness_met
from pav_core.verifier.dataset import Queries

BLOCKS = CHUNK // 5


def steady_way(baseline, length):
    return (2 * np.arange(length, dtype=np.float32) / baseline)[None, :, None]


def table(hazards, displacements=None, bounds=(5, CHUNK)):
    displacements = steady_way(10, CHUNK) if displacements is None else displacements
    return CostTable(10, 5, hazards[None], np.ones((1, BLOCKS)), displacements, np.array([bounds]))


@pytest.fixture(scope="module")
def queries():
    return Queries.read(Corridor().rollouts(40))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(1, 12), st.integers(0, 30))
def test_doses_are_counted_in_doublings_of_the_baseline(baseline, stride, spare):
    length = 2 * baseline + spare
    everywhere, horizons = np.ones((2, 1, block_count(length, stride))), np.array([baseline, 2 * baseline])
    displacements = steady_way(baseline, length).repeat(2, axis=0)
    staleness_sums, steps = staleness_met(everywhere, displacements, horizons, baseline, stride)
    assert steps[:, 0].tolist() == horizons.tolist()
    levelling, growing, way, query = np.diff(staleness_sums[..., 0] / steps, axis=0)[0]
    assert [levelling, growing, query] == pytest.approx([1, 1, -0.5], abs=1e-4)
    assert way == pytest.approx(1, abs=0.6 / baseline)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.01, 3))
def test_the_chosen_horizon_begins_the_best_of_all_ways_to_query(seed, price):
    """The episode ends with the chunk, so every set of stops can be tried."""
    hazards = np.random.default_rng(seed).exponential(size=(len(KINDS), BLOCKS)) ** 3 / 100
    hazards[2], hazards[:, -1] = 0, 0
    alive = np.append(np.ones(BLOCKS - 1), 0)

    def cost(stops):
        total = 0
        for start, end in pairwise([0, *stops, BLOCKS]):
            phases = np.pad(hazards[:, start:], [(0, 0), (0, start + 1)])[None]
            staleness_sums, _ = staleness_met(
                phases, np.zeros((1, CHUNK + 5, 1)), np.array([5 * (end - start)]), 10, 5
            )
            total += np.trace(staleness_sums[0]) + price * (end < BLOCKS - 1)
        return total

    displacements = [stops for count in range(BLOCKS) for stops in combinations(range(1, BLOCKS), count)]
    [horizon] = table(hazards)._replace(alive=alive[None]).horizons(price)
    chosen = min(cost(stops) for stops in displacements if 5 * (*stops, BLOCKS)[0] == horizon)
    assert chosen == pytest.approx(min(map(cost, displacements)), rel=1e-4, abs=1e-6)


def test_it_looks_again_just_before_a_delicate_place():
    hazards = np.zeros((len(KINDS), BLOCKS))
    hazards[1, 5] = 0.05
    assert table(hazards).horizons(0.01).tolist() == [25]
    assert table(hazards).horizons(0).tolist() == [10]
    assert table(hazards, bounds=(5, 15)).horizons(0.01)[0] <= 15


def test_a_plan_that_stands_still_runs_longer_where_the_way_does_the_harm():
    hazards = np.zeros((len(KINDS), BLOCKS))
    hazards[2] = 0.01
    [moving], [resting] = (
        table(hazards, speed * steady_way(10, CHUNK)).horizons(0.05) for speed in (1, 0.02)
    )
    assert moving <= 10 < 30 <= resting


def test_positions_and_rates_give_the_same_way(queries):
    as_rates = np.diff(queries.chunks, axis=1, prepend=queries.states[:, None])
    both = replace(queries, chunks=np.concatenate([queries.chunks, as_rates], axis=2))
    # At one speed either would explain the state's change, so each episode gets a speed of its own.
    speeds = np.random.default_rng(0).uniform(0.5, 2, len(queries.infos))[queries.episode, None]
    both = replace(both, chunks=both.chunks * speeds[..., None], states=both.states * speeds)
    motion = MotionScale.fit(both, 10, np.random.default_rng(0))
    displacements = motion.displacements(both.chunks)
    assert displacements[..., 0] == pytest.approx(displacements[..., 1], abs=1e-3)
    assert np.linalg.norm(displacements[:, 10], axis=1).mean() == pytest.approx(2, abs=0.01)


def test_a_walk_counts_the_queries_that_a_rule_would_make(queries):
    phases = np.zeros((len(queries.step), 1, BLOCKS), np.float32)
    paths = Paths.lay(queries, phases, steady_way(10, CHUNK).repeat(len(phases), axis=0))
    hazards, bounds = np.full((1, len(KINDS), 1), 1e-4), np.array([[5, CHUNK]])
    replayed = replay(paths, queries.task, 10, hazards, bounds, [0, 1])
    assert replayed.queries[:, 0] == pytest.approx([np.ceil(queries.length / h).mean() for h in (10, CHUNK)])
    assert replayed.departing[:, 0].tolist() == [0, 1]
