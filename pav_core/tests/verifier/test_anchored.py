"""The anchored recipe, on a task whose true chance of success is known."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from corridor import CHUNK, INFO, Corridor, trained

from pav_core.control.selectors.pav import PavSelector
from pav_core.control.selectors.registry import make_selector
from pav_core.records.episode import Check
from pav_core.records.errors import PavError
from pav_core.records.proposal import Proposal
from pav_core.verifier.anchored.hazard import fit_posterior, permutation_p_value
from pav_core.verifier.anchored.phases import PHASE_FEATURES
from pav_core.verifier.anchored.replay import Forecast
from pav_core.verifier.anchored.staleness import KINDS
from pav_core.verifier.anchored.training import _decide
from pav_core.verifier.card import write_folder
from pav_core.verifier.checkpoint import load_verifier
from pav_core.verifier.dataset import Queries

FORKED = Corridor(age_risk=0.003, fork=(20, 55), query_risk=0.15)
SAMPLE = Path(__file__).parents[1] / "samples/verifier_format_2_anchored.zip"


@pytest.fixture(scope="module")
def rollouts():
    return FORKED.rollouts(400, baseline=15)


@pytest.fixture(scope="module")
def verifier(rollouts):
    return trained(rollouts, 15)


def proposal(place, length=CHUNK):
    return Proposal((place + 1 + np.arange(length)[:, None]) / 100, np.array([place / 100, 8, 0]))


def choice(verifier, place, price=None, length=CHUNK):
    return PavSelector(verifier, INFO, price).select(proposal(place, length), np.array([place / 100]))


def test_it_gains_where_both_short_and_long_horizons_hurt(verifier):
    change, queries = FORKED.against_baseline(verifier)
    assert change > 0.1
    assert queries < 1.05
    assert choice(verifier, 15).horizon > 15 > choice(verifier, 88).horizon


@pytest.mark.parametrize(
    ("offers", "price", "answer"),
    [
        ([(0.10, 0.03, 0.9), (0.0, 0.005, 0.5)], 1, "deploy"),
        ([(0.07, 0.055, 0.9), (0.0, 0.005, 0.5)], 1, "more rollouts"),
        ([(0.05, 0.06, 0.9), (0.0, 0.005, 0.5)], 2, "deploy"),
        ([(-0.01, 0.015, 0.5), (-0.05, 0.01, 0.3)], 1, "more rollouts"),
        ([(-0.01, 0.01, 0.88)], 0, "more rollouts"),
        ([(0.2, 0.01, 1.5), (-0.06, 0.01, 0.8)], 0, "keep fixed:15"),
    ],
)
def test_which_forecast_is_taken_and_what_is_said(rollouts, offers, price, answer):
    """An offer is a change in success, its deviation, and a share of the queries."""
    draws = np.random.default_rng(0).standard_normal(2000)
    forecasts = [
        Forecast(index, change + deviation * draws, share)
        for index, (change, deviation, share) in enumerate([(0, 0, 1), *offers])
    ]
    chosen, verdict = _decide(Queries.read(rollouts[:30]), 15, forecasts, 0.03, noise=0)
    assert (chosen.price, verdict.answer) == (price, answer)


def test_it_saves_queries_only_in_the_task_that_can_spare_them():
    easy = Corridor(age_risk=0, best=1, name="easy")
    hard = Corridor(narrow=(0, 100), age_risk=0.002, name="hard all along")
    verifier = trained(easy.rollouts(60) + hard.rollouts(60))
    assert easy.against_baseline(verifier)[1] < 0.5
    assert hard.against_baseline(verifier)[0] > -0.03


def test_it_is_no_worse_where_every_old_step_hurts():
    world = Corridor(narrow=(0, 100), age_risk=0.0015, best=0.85)
    assert world.against_baseline(trained(world.rollouts(100, 5), 5))[0] > -0.03


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda records: [replace(one, outcome="success") for one in records], "All 24 rollouts succeeded"),
        (lambda records: [replace(one, outcome="failure") for one in records], "All 24 rollouts failed"),
        (lambda _: FORKED.rollouts(24, None, "fixed:20"), "the one horizon 20"),
        (lambda records: records[:9], "9 rollouts are too few"),
    ],
)
def test_without_evidence_it_is_the_baseline_and_says_why(rollouts, change, cause):
    verifier = trained(change(rollouts[:24]), 13)
    assert verifier.card.verdict == "more rollouts"
    assert cause in verifier.card.verdict_reason
    assert {choice(verifier, place).horizon for place in range(0, 100, 9)} == {13}


def test_shuffled_labels_are_not_believed(rollouts):
    outcomes = np.random.default_rng(0).permutation([one.outcome for one in rollouts[:150]])
    verifier = trained([replace(one, outcome=str(y)) for one, y in zip(rollouts, outcomes, strict=False)], 15)
    assert (verifier.card.verdict, verifier.card.operating_point) == ("more rollouts", 0)
    assert "labels follow neither" in verifier.card.verdict_reason


def test_the_chance_of_noise_is_a_p_value():
    rng, task = np.random.default_rng(0), np.repeat([0, 1], 15)
    # One task nearly always succeeds, which says nothing of whether the labels within a task are real.
    chances = [
        permutation_p_value(
            rng.random(30) < 0.9 - 0.5 * task, task, rng.normal(task[:, None], 1, (30, 4)), rng
        )
        for _ in range(200)
    ]
    assert 0.04 < np.mean(np.less(chances, 0.1)) < 0.17
    signs = rng.normal(size=(30, 4))
    assert permutation_p_value(signs[:, 2] > 0, task, signs, rng) < 0.01


def test_the_posterior_finds_a_known_harm():
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(600, len(KINDS), len(PHASE_FEATURES))).astype(np.float32)
    success = rng.random(600) < 1 / (1 + np.exp(-(0.5 - 1.0 * covariates[:, 3, 4])))
    posterior = fit_posterior(
        covariates, success, np.zeros(600, int), np.ones((1, 2, len(PHASE_FEATURES))), rng
    )
    hazards = posterior.hazards[0].mean(axis=0)
    assert hazards[3, 4] == pytest.approx(1, abs=0.25)
    assert np.delete(hazards.ravel(), 3 * len(PHASE_FEATURES) + 4).max() < 0.12
    assert posterior.levels.mean() == pytest.approx(0.5, abs=0.25)


def test_the_order_of_the_episodes_does_not_matter(rollouts):
    first, second = (Queries.read(records) for records in (rollouts[:20], rollouts[19::-1]))
    assert first.infos == second.infos
    assert np.array_equal(first.chances, second.chances)


def test_a_prefix_that_was_cut_counts_as_far_as_it_ran():
    [record] = FORKED.rollouts(1, None, "fixed:20")
    record.checks += [Check(5, 0, 1), Check(25, 2, 1, cut=True)]
    assert Queries.read([record]).horizon[:3].tolist() == [20, 5, 20]


def test_a_scene_unlike_any_recorded_gets_the_baseline(verifier):
    assert choice(verifier, 15, price=1).horizon > 15
    assert choice(verifier, 900, price=1).horizon == 15


@pytest.mark.parametrize("length", [1, 3, 17, CHUNK, 2 * CHUNK])
def test_a_horizon_fits_a_chunk_of_any_length(verifier, length):
    for price in (0, 1):
        chosen = choice(verifier, 15, price, length)
        assert 1 <= chosen.horizon <= min(length, CHUNK)
        assert len(chosen.scores) == max(1, min(length, CHUNK) // 5)
        assert 0 <= chosen.scores.min() <= chosen.scores.max() <= 1


@pytest.mark.parametrize(
    ("context", "problem"),
    [([0, 0], r"shape \(2,\)"), ([np.nan, 0, 0], "not finite"), ([1e38, 0, 0], "too large")],
)
def test_a_reply_that_does_not_fit_is_refused(verifier, context, problem):
    with pytest.raises(PavError, match=problem):
        PavSelector(verifier, INFO).select(replace(proposal(0), context=np.array(context)), np.zeros(1))


def test_a_stored_verifier_chooses_alike(verifier, tmp_path):
    write_folder(tmp_path, verifier.card, verifier.model.weights())
    stored = load_verifier(tmp_path)
    for place in (0, 40, 80):
        assert choice(stored, place).scores.tolist() == choice(verifier, place).scores.tolist()
    card = json.loads((tmp_path / "verifier.json").read_text())
    (tmp_path / "verifier.json").write_text(json.dumps(card | {"stride": 4}))
    with pytest.raises(PavError, match="does not describe the weights"):
        load_verifier(tmp_path)


def test_format_2_chooses_as_ever_and_without_torch(tmp_path):
    shutil.unpack_archive(SAMPLE, tmp_path)
    code = """
import sys, pathlib, numpy as np
from pav_core.control.selectors.registry import make_selector
from pav_core.policies.base import PolicyInfo
from pav_core.records.proposal import Proposal
policy = PolicyInfo("p", "corridor-1", frozenset({"context"}))
selector = make_selector("pav", policy, pathlib.Path(sys.argv[1]))
for place in (0.0, 0.15, 0.6, 0.8):
    proposal = Proposal(place + np.arange(1, 41)[:, None] / 100, np.array([place, 8, 0]))
    print(selector.select(proposal, np.array([place])).horizon)
print(*{"torch", "scipy"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True, timeout=120)
    assert printed.split() == ["40", "30", "20", "10"]


def test_exploration_costs_far_less_success_than_random_horizons():
    world = Corridor(narrow=(0, 100), age_risk=0.001)
    fixed, explored, uniform = (
        world.truth(make_selector(spec, INFO, baseline=baseline))[0]
        for spec, baseline in (("fixed:5", None), ("random", 5), ("random", None))
    )
    assert fixed - explored < 0.5 * (fixed - uniform)


def test_exploration_records_the_chances_that_it_draws_by():
    selector, drawn = make_selector("random:baseline=7", INFO), []
    for seed in range(2000):
        selector.reset(np.random.default_rng(seed))
        drawn.append(selector.select(proposal(0), np.zeros(1)))
    shares = np.bincount([one.horizon for one in drawn], minlength=CHUNK + 1)[1:] / len(drawn)
    assert shares == pytest.approx(drawn[0].chances, abs=0.03)
    assert set(np.flatnonzero(drawn[0].chances) + 1) == {7, *range(5, CHUNK + 1, 5)}


def test_a_later_round_explores_around_the_verifier(verifier, tmp_path):
    write_folder(tmp_path, verifier.card, verifier.model.weights())
    selector = make_selector("explore", INFO, tmp_path)
    selector.reset(np.random.default_rng(0))
    chances = [selector.select(proposal(place), np.array([place / 100])).chances for place in (15, 88)]
    before_the_fork, in_the_narrows = (np.searchsorted(one.cumsum(), 0.5) + 1 for one in chances)
    assert before_the_fork > 15 > in_the_narrows
