import re

import numpy as np
import pytest
from scripted_world import results

from pav_core.control.results import by_selector
from pav_core.evaluation.tuning import choose_against_baseline
from pav_core.evaluation.verdict import judge
from pav_core.verifier.card import TaskRule

ORDER = np.random.default_rng(0).permutation(1000)
FIXED = results("fixed:10", np.where(ORDER < 700, "s", "f"), queries=10)


def run(lost, won, queries, name="pav"):
    """On the scenes of `FIXED`."""
    outcomes = "f" * lost + "s" * (700 - lost + won) + "f" * (300 - won)
    return results(name, np.array(list(outcomes))[ORDER], queries=queries, horizon=9)


def verdict(episodes, trained_on=(), **known):
    return judge(by_selector(episodes), "pav", TaskRule(**{"baseline": 10} | known), trained_on)


def answer(episodes, **known):
    return verdict(episodes, **known).answer


@pytest.mark.parametrize(
    ("lost", "won", "queries", "expected"),
    [
        (20, 20, 5, "deploy"),
        (20, 120, 10, "deploy"),
        (60, 40, 5, "more rollouts"),
        (100, 20, 5, "keep fixed:10"),
        (0, 0, 10, "keep fixed:10"),
        (20, 20, 12, "keep fixed:10"),
    ],
)
def test_the_answer(lost, won, queries, expected):
    assert answer(FIXED + run(lost, won, queries)) == expected


def test_deploy_is_rare_for_a_verifier_that_is_just_over_three_points_worse():
    rng, said = np.random.default_rng(0), 0
    for episodes in [10, 50, 400] * 100:
        pairs = rng.choice(["ss", "sf", "fs", "ff"], episodes, p=[0.6, 0.1, 0.131, 0.169])
        own, fixed = ("".join(pair[side] for pair in pairs) for side in (0, 1))
        said += answer(results("pav", own, queries=2) + results("fixed:10", fixed, queries=9)) == "deploy"
    assert said <= 300 / 20


def test_a_few_episodes_leave_an_earlier_verdict_unless_they_speak_against_it():
    level, behind = (results("pav", outcomes, queries=2) for outcomes in ("ssssf", "sssff"))
    fixed = results("fixed:10", "fssss")
    assert answer(level + fixed) == "more rollouts"
    assert answer(level + fixed, verdict="deploy") == "deploy"
    assert answer(behind + fixed, verdict="deploy") == "more rollouts"
    assert answer(behind + fixed, verdict="keep fixed:10") == "keep fixed:10"
    assert answer(level + fixed, verdict="keep fixed:10") == "more rollouts"


def test_it_is_judged_against_its_baseline_or_else_the_best_fixed_horizon():
    episodes = FIXED + run(20, 20, 5) + run(0, 200, 20, "fixed:5")
    assert answer(episodes) == "deploy"
    assert answer(episodes, baseline=0) == "keep fixed:5"
    assert answer(run(0, 300, 1)) == "more rollouts"


def test_only_its_baseline_changes_a_verdict():
    easy = run(0, 0, 5) + results("fixed:1", "f" * 1000, queries=99)
    assert answer(easy, verdict="keep fixed:10", reason="Worse.") == "keep fixed:10"
    assert answer(run(0, 200, 5) + results("fixed:10,watch=true", "f" * 1000)) == "more rollouts"


def test_a_verifier_that_never_leaves_its_baseline_or_never_succeeds_is_not_kept_waiting():
    fixed = results("fixed:10", "sf" * 10)
    assert answer(results("pav", "sf" * 10) + fixed) == "keep fixed:10"
    assert answer(results("pav", "f" * 20, queries=1) + results("fixed:10", "f" * 20)) == "keep fixed:10"


def test_episodes_that_ran_apart_are_compared_but_prove_no_gain():
    fixed = results("fixed:10", "sf" * 50, first_scene=500)
    better = verdict(results("pav", "s" * 100) + fixed)
    assert better.answer == "more rollouts"
    assert "+50.0 points" in better.reason
    assert answer(results("pav", "sffffffff" * 12) + fixed) == "keep fixed:10"


@pytest.mark.parametrize("scenes", [4, 50])
def test_the_advised_count_settles_most_comparisons(scenes):
    rng, settled = np.random.default_rng(scenes), []
    for _ in range(30):
        rate, luck = 0.6 + rng.normal(0, 0.12), rng.random((2, 5000))
        own, fixed = np.where(luck[0] < rate, "s", "f"), np.where(luck[1] < 0.6, "s", "f")

        def after(count, own=own, fixed=fixed):
            return verdict(results("pav", own[:count], queries=2) + results("fixed:10", fixed[:count]))

        if advised := re.search(r"about ([\d,]+) of each", after(scenes).reason):
            settled.append(after(int(advised[1].replace(",", ""))).answer != "more rollouts")
    assert len(settled) >= 10
    assert np.mean(settled) >= 0.7


def test_scenes_that_it_was_trained_on_prove_nothing():
    assert answer(FIXED + run(20, 120, 5), trained_on=["3"]) == "more rollouts"


@pytest.mark.parametrize(
    ("careful", "own", "bold", "expected"),
    [
        ((5, 5), (10, 10), (15, 15), "bold"),
        ((70, 55), (60, 50), (70, 58), "own"),
        ((5, 5), (100, 20), (200, 0), "careful"),
        ((110, 20), (120, 20), (200, 0), None),
        ((0, 150), (10, 10), (15, 15), "careful"),
    ],
)
def test_tuning_takes_a_setting_only_if_it_keeps_up(careful, own, bold, expected):
    episodes = FIXED + run(*careful, 8, "careful") + run(*own, 5, "own") + run(*bold, 3, "bold")
    assert choose_against_baseline(episodes, "fixed:10", "own", None) == expected
