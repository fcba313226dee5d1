"""The search of `learn` on tasks with a known truth. benchmarks/learning measures the rates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_truth import Curve, leading_horizon, play, says_deploy

from pav_core.control.learn.allocation import chances
from pav_core.control.learn.candidates import fixed_horizons
from pav_core.control.learn.settings import LearnSettings

STALE = Curve({1: 0.9, 8: 0.95, 12: 0.8, 25: 0.29, 50: 0.05})


def last(*arguments, **options):
    *_, (_, standing, ledger) = play(*arguments, **options)
    return standing, ledger


def test_the_ladder_runs_from_one_step_to_the_whole_chunk():
    assert [one.horizon for one in fixed_horizons(7, 50)] == [7, 1, 2, 3, 4, 12, 16, 24, 32, 50]
    assert [one.horizon for one in fixed_horizons(1, 1)] == [1]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(1, 120), st.floats(0, 1), st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_every_draw_keeps_the_baseline_a_share_and_steps_at_most_an_octave(length, place, rates):
    baseline = 1 + round(place * (length - 1))
    task = Curve(dict(zip((1, 10, 120), rates, strict=True)), length)
    for _, standing, ledger in play(task, baseline, 60, seed=0, every=3):
        odds, horizons = chances(standing), np.array([one.horizon for one in standing.candidates])
        assert odds.sum() == pytest.approx(1)
        assert odds[0] >= 0.05
        steps = np.abs(np.log2(horizons[odds > 0, None] / horizons[ledger.episodes > 0])).min(axis=1)
        assert steps.max() <= np.log2(2.1)
        assert ledger._stakes.sum() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_from_the_whole_chunk_it_finds_and_proves_a_short_horizon(seed):
    standing, _ = last(STALE, 50, 120, seed, every=4)
    assert STALE.success(leading_horizon(standing)) >= 0.9
    assert says_deploy(standing)


def test_it_crosses_a_valley_to_the_higher_peak():
    peaks = Curve({1: 0.5, 4: 0.9, 8: 0.6, 16: 0.25, 32: 0.5, 50: 0.55})
    assert sum(leading_horizon(last(peaks, 50, 300, seed, every=10)[0]) <= 6 for seed in range(5)) >= 4


def test_where_short_horizons_are_fatal_it_stays_and_spends_little_on_them():
    standing, ledger = last(Curve({1: 0, 32: 0, 50: 0.7}), 50, 200, 0, every=4)
    assert (leading_horizon(standing), standing.is_settled) == (50, True)
    assert ledger.episodes[0] >= 170


@pytest.mark.parametrize("drift", [None, lambda number: number / 400 - 0.25], ids=["steady", "drifting"])
def test_where_the_horizon_does_not_matter_it_proves_no_gain(drift):
    flat = Curve({1: 0.6, 50: 0.6}, drift=drift)
    runs = [any(says_deploy(one) for _, one, _ in play(flat, 50, 200, seed, every=10)) for seed in range(20)]
    assert sum(runs) <= 1


def test_it_takes_a_saving_only_once_the_cheaper_horizon_has_a_long_record():
    perfect = Curve({1: 1, 50: 1})
    for _, standing, ledger in play(perfect, 7, 120, 0, every=2):
        assert standing.leader == 0 or ledger.episodes[standing.leader] >= 50
    assert leading_horizon(standing) == 50
    assert last(perfect, 7, 120, 0, LearnSettings(tolerance=0), every=4)[0].leader == 0


def test_a_limit_on_queries_leaves_out_the_short_horizons():
    standing, ledger = last(STALE, 50, 120, 0, LearnSettings(max_queries=8), every=4)
    assert leading_horizon(standing) == 16
    assert ledger.queries.max() <= 8


def test_once_settled_it_nearly_stops_exploring():
    standing, ledger = last(STALE, 25, 600, 0, every=20)
    assert standing.is_settled
    assert np.isin(ledger.ran[-200:], (0, standing.leader)).mean() >= 0.95


def test_it_goes_back_when_the_leader_falls_behind():
    class Loosened:
        """After 300 episodes a loose camera makes every fresh look do harm."""

        chunk_length = 50

        def episode(self, horizon, number, rng):
            curve = Curve({1: 0.95, 12: 0.95, 50: 0.6}) if number < 300 else Curve({1: 0, 32: 0.1, 50: 0.6})
            return curve.episode(horizon, number, rng)

    leaders = {
        count: leading_horizon(standing) for count, standing, _ in play(Loosened(), 50, 400, 0, every=5)
    }
    assert leaders[300] <= 16
    assert leaders[350] == leaders[400] == 50
