"""The confidence sequence and the verdict, against simulated truths."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core.control.confidence import RISK, Evidence
from pav_core.control.verdict import Contest


def first_stake(count):
    return np.eye(1, count)[0]


def test_with_no_failure_the_bound_is_that_of_the_largest_bet():
    # Every gambler stakes nine tenths, so each scene multiplies the wealth by 1 + 0.9 * 0.03 / 0.97.
    fewest = np.log(1 / RISK) / np.log(1 + 0.9 * 0.03 / 0.97)
    assert not Evidence.of_pairs(np.zeros(int(fewest))).exceeds(-0.03)
    assert Evidence.of_pairs(np.zeros(int(1.4 * fewest))).exceeds(-0.03)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from([-1, 0, 1]), max_size=80))
def test_the_interval_holds_the_estimate_and_mirrors_with_the_sides(differences):
    evidence = Evidence.of_pairs(differences)
    low, high = evidence.interval()
    assert -1 <= low <= evidence.gain <= high <= 1
    assert Evidence.of_pairs(-np.array(differences)).interval() == pytest.approx((-high, -low), abs=1e-4)
    assert not evidence.exceeds(low + 1e-3)
    assert low == -1 or evidence.exceeds(low - 1e-3)


def test_a_drifting_rig_and_shifting_chances_fool_the_plain_rates_but_not_the_bound():
    rng, runs, fooled, refuted = np.random.default_rng(0), 300, 0, 0
    level, chance = np.linspace(0.2, 0.9, 300), np.linspace(0.1, 0.9, 300)
    for _ in range(runs):
        ran, success = rng.random(300) < chance, rng.random(300) < level
        fooled += success[ran].mean() - success[~ran].mean() > 0.1
        # The wealth is the highest so far, so this is a look after every episode.
        refuted += Evidence.of_draws(ran, chance, success, first_stake(300)).log_margin(0) > 0
    assert fooled > 0.8 * runs
    assert refuted <= RISK * runs


def test_each_end_misses_a_true_gain_no_more_often_than_stated():
    rng, runs, chance, misses = np.random.default_rng(1), 500, np.full(400, 0.3), np.zeros(2)
    for _ in range(runs):
        ran = rng.random(400) < chance
        success = rng.random(400) < 0.5 + 0.2 * ran
        above, below = (Evidence.of_draws(ran, chance, won, first_stake(400)) for won in (success, ~success))
        misses += above.log_margin(0.2) > 0, below.log_margin(-0.2) > 0
    assert misses.max() <= RISK * runs
    low, high = above.interval()
    assert high - low < 0.35


@pytest.mark.parametrize(
    ("gain", "query_ratio", "won", "lost"),
    [(0.2, 3, True, False), (0, 0.5, True, False), (0, 1, False, True), (-0.1, 0.5, False, True)],
)
def test_success_comes_first_and_a_saving_must_stay_within_the_tolerance(gain, query_ratio, won, lost):
    differences = np.tile(np.sign(gain) * (np.arange(10) < 10 * abs(gain)), 40)
    contest = Contest(Evidence.of_pairs(differences), query_ratio, successes=300)
    assert (contest.is_won, contest.is_lost) == (won, lost)


def test_a_cheaper_way_to_fail_every_time_is_not_won():
    assert not Contest(Evidence.of_pairs(np.zeros(400)), 0.1, successes=0).is_won
