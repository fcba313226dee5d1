from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core import Scorer
from pav_core.bench.synthetic import HAZARD, synthetic_episodes
from pav_core.records.episode import HINDSIGHT, Boundary, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.training import train
from pav_core.verifier.value_targets import value_targets


def episode(name, outcome, horizons, boundaries):
    """Chunks of three blocks."""
    record = EpisodeRecord(EpisodeInfo(name, "task", "", "random", 99, 0, name, ""), outcome=outcome)
    for step, horizon in zip(np.cumsum([0, *horizons]), horizons, strict=False):
        record.decisions.append(Decision(int(step), np.zeros(8), np.zeros((15, 8)), Choice(horizon)))
    record.boundaries = {step: Boundary(step, np.zeros(8), context=np.zeros(4)) for step in boundaries}
    return record


# A success that is cut after two blocks and ends in its fourth, then a failure that ends in its first.
BATCH = RolloutSet(
    [episode("a", "success", [10, 15], [0, 5, 10, 15, 18]), episode("b", "failure", [15], [0, 5])]
).batch(np.arange(2))
Q = torch.tensor([[0.5, 0.6, 0.3], [0.8, 0.7, 0.9], [0.4, 0.2, 0.1]])
V = torch.tensor([0.11, 0.52, 0.63, 0.74, 0.85, 0.96, 0.37])


def known_targets(**options):
    targets = value_targets(BATCH, Q, V, **{"discount": 1, "query_cost": 0.01, "trace": 0} | options)
    return torch.where(targets.known, targets.prefix, torch.nan).numpy()


def test_q_is_trained_to_the_next_scene_or_the_outcome():
    np.testing.assert_allclose(known_targets(), [[0.51, 0.62, np.nan], [0.73, 1, 1], [0, 0, 0]], atol=1e-6)


def test_v_is_trained_to_the_best_prefix():
    np.testing.assert_allclose(value_targets(BATCH, Q, V, 1, 0.01, 0.5).scene, [0.6, 0.9, 0.4], atol=1e-6)


def test_a_surprise_goes_back_to_the_cut_before_it_and_not_to_another_episode():
    expected = [[0.51, 0.62 + 0.5 * (1 - 0.7), np.nan], [0.73, 1, 1], [0, 0, 0]]
    np.testing.assert_allclose(known_targets(trace=0.5), expected, atol=1e-6)


def test_each_executed_block_is_discounted_once():
    expected = [[0.51 / 2, 0.62 / 4, np.nan], [0.73 / 2, 1 / 4, 1 / 4], [0, 0, 0]]
    np.testing.assert_allclose(known_targets(discount=0.5), expected, atol=1e-6)


@pytest.mark.parametrize(("margin", "steps"), [(0, 10), (0.02, 20), (0.3, 25)])
def test_the_rule_takes_the_longest_prefix_near_the_best(margin, steps):
    assert make_recipe("value").choose(np.array([0.7, 0.8, 0.75, 0.79, 0.6]), 5, margin).horizon == steps


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.floats(0, 1), st.floats(0, 1))
def test_a_wider_margin_never_shortens_the_horizon(values, one, other):
    narrow, wide = (make_recipe("value").choose(np.array(values), 5, m) for m in sorted([one, other]))
    assert 5 <= narrow.horizon <= wide.horizon <= 5 * len(values)
    assert values[narrow.horizon // 5 - 1] >= max(values) - min(one, other)


def test_it_learns_to_cut_before_a_hazard_and_to_run_on_elsewhere(tmp_path):
    rollouts = RolloutSet(synthetic_episodes(400, steps=50))
    recipe = make_recipe("value", {"updates": 150, "averaging": 0.1, "batch_episodes": 16})
    scorer = Scorer(train(rollouts, recipe, tmp_path).network)

    def horizon(final_position):
        chunk = np.zeros((50, 8))
        chunk[:, 0] = np.linspace(0, final_position, 51)[1:]
        return recipe.choose(scorer(np.zeros(16), chunk, np.zeros(8)), 5, 0.05).horizon

    assert horizon(2 * HAZARD) <= 25
    assert horizon(-HAZARD) == 50


def test_episodes_without_real_queries_are_refused(tmp_path):
    records = [replace(one, info=replace(one.info, selector=HINDSIGHT)) for one in synthetic_episodes(3)]
    with pytest.raises(PavError, match="--recipe paper"):
        train(RolloutSet(records), make_recipe("value"), tmp_path)


@pytest.mark.parametrize("mistake", [{"epochs": True}, {"epochs": 1.000}, {"seed": 2.0}, {"margin": False}])
def test_a_setting_of_the_wrong_kind_is_not_read_as_a_number(mistake):
    with pytest.raises(PavError, match="must be a"):
        make_recipe("value", mistake)
