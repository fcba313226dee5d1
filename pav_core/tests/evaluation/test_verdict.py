import numpy as np
import pytest
from scripted_world import results

from pav_core.control.results import by_selector
from pav_core.evaluation.tuning import choose_against_baseline
from pav_core.evaluation.verdict import judge
from pav_core.verifier.card import Card

FIXED = results("fixed:10", "s" * 700 + "f" * 300, queries=10)


def card(**known):
    sizes = {"context_dim": 1, "action_dim": 1, "stride": 5, "chunk_length": 50, "policy_fingerprint": ""}
    return Card(recipe="anchored", settings={}, operating_point=1, **sizes | {"baseline": 10} | known)


def run(lost, won, queries, name="pav"):
    """On the scenes of `FIXED`."""
    return results(name, "f" * lost + "s" * (700 - lost + won) + "f" * (300 - won), queries=queries)


def answer(episodes, **known):
    return judge(by_selector(episodes), "pav", card(**known)).answer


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


def test_scenes_that_it_was_trained_on_prove_nothing():
    assert answer(FIXED + run(20, 120, 5), trained_on={"place_cube": ["3"]}) == "more rollouts"


@pytest.mark.parametrize(
    ("careful", "own", "bold", "expected"),
    [
        ((5, 5), (10, 10), (15, 15), "bold"),
        ((5, 5), (60, 50), (70, 58), "own"),
        ((5, 5), (100, 20), (200, 0), "careful"),
        ((90, 20), (100, 20), (200, 0), "baseline"),
        ((0, 150), (10, 10), (15, 15), "careful"),
    ],
)
def test_tuning_takes_a_setting_only_if_it_keeps_up(careful, own, bold, expected):
    episodes = FIXED + run(*careful, 8, "careful") + run(*own, 5, "own") + run(*bold, 3, "bold")
    assert choose_against_baseline(episodes, "fixed:10", "own", "baseline", None) == expected
