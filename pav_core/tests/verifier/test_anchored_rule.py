"""The anchored recipe's staleness, its choice of a horizon, and its replay over recorded episodes."""

from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

import numpy as np
import pytest
from corridor import CHUNK, Corridor
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.replay import Paths, replay
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import (
    AGE,
    DISPLACEMENT,
    KINDS,
    block_count,
    prefix_staleness,
    step_staleness,
)
from pav_core.verifier.anchored.training import choose_stride
from pav_core.verifier.dataset import Queries

BLOCKS = CHUNK // 5
SETTINGS = AnchoredSettings()
ONES = np.ones(BLOCKS)


def steady(baseline, length):
    return (2 * np.arange(length, dtype=np.float32) / baseline)[None, :, None]


def table(hazards, displacements=None, bounds=(5, CHUNK), alive=ONES, revision=ONES):
    """`hazards` are (kinds, K): each block is a phase of its own."""
    displacements = steady(10, CHUNK) if displacements is None else displacements
    coefficients, phases = np.pad(hazards, [(0, 0), (1, 0)]), np.vstack([alive, np.eye(BLOCKS)])
    return CostTable(10, 5, coefficients, phases[None], revision[None], displacements, bounds, SETTINGS)


@pytest.fixture(scope="module")
def queries():
    return Queries.read(Corridor().rollouts(40))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(1, 12), st.integers(0, 30), st.floats(0, 1))
def test_staleness_is_counted_in_doublings_of_the_baseline(baseline, stride, spare, g):
    length = 2 * baseline + spare
    everywhere, horizons = np.ones((2, 1, block_count(length, stride))), np.array([baseline, 2 * baseline])
    by_step = step_staleness(
        steady(baseline, length).repeat(2, axis=0), g * everywhere[:, 0], baseline, stride
    )
    sums, steps = prefix_staleness(by_step, everywhere, horizons, baseline, stride)
    assert steps[:, 0].tolist() == horizons.tolist()
    log_age, age, displacement, calm_age, query = np.diff(sums[..., 0] / steps, axis=0)[0]
    assert [log_age, age, calm_age, query] == pytest.approx([g, g, 1 - g, -0.5], abs=1e-4)
    assert displacement == pytest.approx(g, abs=0.6 / baseline)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.01, 3))
def test_the_chosen_horizon_begins_the_best_of_all_ways_to_query(seed, price):
    """The episode ends with the chunk, so every set of stops can be tried."""
    rng = np.random.default_rng(seed)
    hazards, revision = rng.exponential(size=(len(KINDS), BLOCKS)) ** 3 / 100, rng.random(BLOCKS)
    hazards[DISPLACEMENT], hazards[:, -1] = 0, 0

    def leg(start, end):
        phases, g = (np.pad(one[:, start:], [(0, 0), (0, start + 1)]) for one in (hazards, revision[None]))
        by_step = step_staleness(np.zeros((1, CHUNK + 5, 1)), g, 10, 5)
        sums, _ = prefix_staleness(by_step, phases[None], np.array([5 * (end - start)]), 10, 5)
        return np.trace(sums[0]) + price * (end < BLOCKS - 1)

    legs = {pair: leg(*pair) for pair in combinations(range(BLOCKS + 1), 2)}
    plans = [(*stops, BLOCKS) for count in range(BLOCKS) for stops in combinations(range(1, BLOCKS), count)]
    costs = {plan: sum(map(legs.get, pairwise([0, *plan]))) for plan in plans}
    [horizon] = table(hazards, alive=np.append(ONES[1:], 0), revision=revision).horizons(price)
    chosen = min(cost for plan, cost in costs.items() if 5 * plan[0] == horizon)
    assert chosen == pytest.approx(min(costs.values()), rel=1e-4, abs=1e-6)


def test_it_looks_again_just_before_a_delicate_block():
    hazards = np.zeros((len(KINDS), BLOCKS))
    hazards[AGE, 5] = 0.05
    assert table(hazards).horizons(0.01).tolist() == [25]
    assert table(hazards).horizons(0).tolist() == [10]
    assert table(hazards, bounds=(5, 15)).horizons(0.01)[0] <= 15


def test_only_a_calm_prefix_may_pass_the_tried_horizons():
    hazards = np.zeros((len(KINDS), BLOCKS))
    hazards[AGE] = 0.01
    calm_until_30 = np.arange(BLOCKS) >= 6
    assert table(hazards, bounds=(10, 10), revision=calm_until_30).horizons(0.01).tolist() == [30]
    assert table(hazards, bounds=(10, 10)).horizons(1).tolist() == [10]


def test_a_plan_that_stands_still_runs_longer_where_displacement_is_the_hazard():
    hazards = np.zeros((len(KINDS), BLOCKS))
    hazards[DISPLACEMENT] = 0.01
    [moving], [resting] = (table(hazards, speed * steady(10, CHUNK)).horizons(0.05) for speed in (1, 0.02))
    assert moving <= 10 < 30 <= resting


def test_positions_and_rates_give_the_same_displacement(queries):
    as_rates = np.diff(queries.chunks, axis=1, prepend=queries.states[:, None])
    both = replace(queries, chunks=np.concatenate([queries.chunks, as_rates], axis=2))
    # At one speed either would explain the state's change, so each episode gets a speed of its own.
    speeds = np.random.default_rng(0).uniform(0.5, 2, len(queries.infos))[queries.episode, None]
    both = replace(both, chunks=both.chunks * speeds[..., None], states=both.states * speeds)
    moved = MotionScale.fit(both, 10, 5, SETTINGS, np.random.default_rng(0)).displacements(both.chunks)
    assert moved[..., 0] == pytest.approx(moved[..., 1], abs=1e-3)
    assert np.linalg.norm(moved[:, 10], axis=1).mean() == pytest.approx(2, abs=0.01)


def test_a_replay_counts_the_queries_that_a_rule_would_make(queries):
    phases = np.zeros((len(queries.step), 1, BLOCKS), np.float32)
    paths = Paths.lay(
        queries, phases, phases[:, 0] + 1, steady(10, CHUNK).repeat(len(phases), axis=0), 5, 10**6
    )
    table_for = partial(
        CostTable, 10, 5, np.full((len(KINDS), 1), 1e-4), bounds=(5, CHUNK), settings=SETTINGS
    )
    replayed = replay(paths, table_for, np.array([0, 1]), SETTINGS)
    assert replayed.queries == pytest.approx([np.ceil(queries.length / h).mean() for h in (10, CHUNK)])
    assert replayed.departures.tolist() == [0, 1]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 500), st.floats(0, 1), st.integers(1, 100))
def test_any_recorded_stride_gives_few_blocks_that_reach_well_past_the_baseline(
    queries, length, share, recorded
):
    baseline, infos = max(1, round(share * length)), [replace(queries.infos[0], stride=recorded)]
    stride = choose_stride(replace(queries, infos=infos, chunks=np.zeros((1, length, 1))), baseline, SETTINGS)
    assert min(length, 12 * baseline) <= SETTINGS.most_blocks * stride
    assert stride <= max(1, 1.2 * baseline)
