"""The anchored recipe, on a task whose true chance of success is known."""

from dataclasses import replace

import numpy as np
import pytest
from corridor import CHUNK, INFO, Corridor, trained
from scipy.special import logit

from benchmarks.anchored import stretches
from benchmarks.anchored.stretch_tasks import Conveyor
from pav_core import Chooser
from pav_core.control.selectors.pav import PavSelector
from pav_core.control.selectors.registry import make_selector
from pav_core.records.episode import Check
from pav_core.records.errors import PavError
from pav_core.records.proposal import Proposal
from pav_core.verifier.anchored.forest import Forest
from pav_core.verifier.anchored.hazard import HazardModel
from pav_core.verifier.anchored.replay import Replay
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.training import recommend
from pav_core.verifier.checkpoint import load_verifier
from pav_core.verifier.dataset import Queries

FORKED = Corridor(age_risk=0.003, fork=(20, 55), query_risk=0.15)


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
    assert queries < 1.5
    assert choice(verifier, 15).horizon > 15 > choice(verifier, 88).horizon


def test_each_choice_says_why(verifier):
    assert "an older plan would risk success" in choice(verifier, 88).reason
    assert f"It runs {choice(verifier, 15).horizon} steps" in choice(verifier, 15).reason
    assert "unlike those of the rollouts" in choice(verifier, 900).reason
    assert not choice(verifier, 88).threshold


def test_rollouts_at_the_baseline_alone_show_where_queries_can_be_skipped(tmp_path):
    bags = stretches.bags(Conveyor, "fixed:4", range(30), tmp_path)
    quick = {"landmarks": 100, "chains": 24, "extra_queries": 0, "false_alarms": 0}
    chooser = Chooser(stretches.trained(Conveyor, bags, tmp_path / "verifier", quick))
    own, fixed = (
        [Conveyor.run(one, seed) for seed in range(100, 130)] for one in (chooser, Chooser("fixed:4"))
    )
    assert sum(one["queries"] for one in own) < 0.55 * sum(one["queries"] for one in fixed)
    assert sum(one["success"] for one in own) >= sum(one["success"] for one in fixed) - 2


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_forest_follows_a_step_and_its_held_out_predictions_know_no_noise(outputs):
    rng = np.random.default_rng(0)
    inputs, noise = rng.random((600, 4), np.float32), rng.normal(0, 0.1, (600, outputs))
    steps = (inputs[:, :outputs] > 0.5).astype(float)
    forest, held_out = Forest.fit(inputs, steps + noise, np.arange(600) % 5, AnchoredSettings(), rng)
    for corner in rng.integers(2, size=(8, 4)):
        assert forest((0.2 + 0.6 * corner).astype(np.float32)) == pytest.approx(corner[:outputs], abs=0.15)
    assert abs(np.corrcoef((held_out - steps).ravel(), noise.ravel())[0, 1]) < 0.1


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
        (lambda records: [replace(one, outcome="failure") for one in records], "All 24 rollouts failed"),
        (lambda _: FORKED.rollouts(24, None, "fixed:13"), "no effect of the horizon yet"),
        (lambda records: records[:9], "9 rollouts are too few"),
    ],
)
def test_without_evidence_it_is_the_baseline_and_says_why(rollouts, change, cause):
    verifier = trained(change(rollouts[:24]), 13)
    assert verifier.card.verdict == "more rollouts"
    assert cause in verifier.card.verdict_reason
    assert {choice(verifier, place).horizon for place in range(0, 100, 9)} == {13}


@pytest.mark.parametrize(
    ("success", "queries", "is_recommended"),
    [(0.52, 12, False), (0.51, 9.5, False), (0.55, 12, True), (0.55, 25, False), (0.49, 5, True)],
)
def test_a_price_is_recommended_only_for_a_clear_gain_or_saving(success, queries, is_recommended):
    """The baseline succeeds half the time with 10 queries, and the forecast is certain."""
    hazard = HazardModel(np.zeros(8), np.ones((8, 1, 1)))
    replayed = Replay(-logit([0.5, success])[:, None, None], np.array([10, queries]), np.zeros(2))
    found = recommend(replayed, hazard, AnchoredSettings(), np.random.default_rng(0))
    assert found == (1, is_recommended, pytest.approx(queries / 10))


def test_shuffled_labels_are_not_believed(rollouts):
    outcomes = np.random.default_rng(0).permutation([one.outcome for one in rollouts[:150]])
    verifier = trained([replace(one, outcome=str(y)) for one, y in zip(rollouts, outcomes, strict=False)], 15)
    assert (verifier.card.verdict, verifier.card.operating_point) == ("more rollouts", 0)
    assert "150 rollouts show no effect of the horizon yet" in verifier.card.verdict_reason


def test_from_the_whole_chunk_the_advice_can_be_followed():
    world = Corridor(age_risk=0, best=1)
    verifier = trained(world.rollouts(30, CHUNK), CHUNK)
    assert "a shorter horizon may be better. The selector `learn` finds out" in verifier.card.verdict_reason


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
    verifier.save(tmp_path)
    stored = load_verifier(tmp_path)
    for place in (0, 40, 80):
        assert choice(stored, place).scores.tolist() == choice(verifier, place).scores.tolist()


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
    assert set(np.flatnonzero(drawn[0].chances) + 1) == {7, 5, 10, 15, 20, 25}


@pytest.mark.parametrize("baseline", [1, 2, 3, 7, 13, CHUNK])
def test_exploration_stays_between_a_third_and_four_times_the_baseline(baseline):
    records = Corridor().rollouts(30, baseline)
    horizons = {decision.choice.horizon for record in records for decision in record.decisions}
    assert baseline / 3 <= min(horizons) < max(horizons) <= 4 * baseline


def test_a_later_round_explores_around_the_verifier(verifier, tmp_path):
    verifier.save(tmp_path)
    selector = make_selector("explore", INFO, tmp_path)
    selector.reset(np.random.default_rng(0))
    chances = [selector.select(proposal(place), np.array([place / 100])).chances for place in (15, 88)]
    before_the_fork, in_the_narrows = (np.searchsorted(one.cumsum(), 0.5) + 1 for one in chances)
    assert before_the_fork > 15 > in_the_narrows


def test_a_later_round_explores_around_a_verifier_that_training_does_not_recommend_yet(rollouts, tmp_path):
    trained(rollouts, 15, fewest_episodes=1000).save(tmp_path)

    def chances(spec, verifier=tmp_path):
        selector = make_selector(spec, INFO, verifier, baseline=15)
        selector.reset(np.random.default_rng(0))
        return [selector.select(proposal(place), np.array([place / 100])).chances for place in (15, 50, 88)]

    card = load_verifier(tmp_path).card
    assert card.operating_point == 0
    assert make_selector("pav", INFO, tmp_path).running.operating_point == 0
    assert np.array_equal(chances("explore"), chances(f"explore:{card.settings['price']}"))
    assert not np.array_equal(chances("explore"), chances("explore", None))
    assert np.array_equal(chances("explore:0"), chances("explore", None))
