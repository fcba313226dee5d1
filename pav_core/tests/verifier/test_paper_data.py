"""From records to batches: layout, split, sampling and statistics."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from pav_core import PavError
from pav_core.bench.synthetic import synthetic_episodes
from pav_core.records.episode import Boundary, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.proposal import Choice
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.rollout_set import RolloutSet
from pav_core.verifier.paper.split import draw_epoch, split_episodes
from pav_core.verifier.paper.training import fit_statistics

INFO = EpisodeInfo("a", "task", "do it", "random", 100, 0, "0", "policy")


def episode(boundaries=(0, 5, 10, 15, 17), chunk_length=15, **info):
    """Two queries: 10 steps, then 7 of 15. Each context holds its own step."""
    decisions = [
        Decision(step, np.zeros(2), np.full((chunk_length, 2), step), Choice(horizon), np.array([step, 3.0]))
        for step, horizon in [(0, 10), (10, 15)]
    ]
    seen = {step: Boundary(step, np.zeros(2)) for step in (0, 5, 10, 15, 17)}
    seen |= {step: Boundary(step, np.zeros(2), context=np.array([step, 3.0])) for step in boundaries}
    return EpisodeRecord(replace(INFO, **info), decisions, [], seen, "success")


def test_batch_layout():
    gappy = episode(boundaries=(15,), chunk_length=12, initial_state_id="1")
    batch = RolloutSet([gappy, episode()]).batch(np.array([0, 1]))
    assert batch.contexts[:, 0].tolist() == [0, 5, 10, 15, 17, 0, 10, 15]
    assert batch.terminal.tolist() == [4, -1]
    assert batch.query_episode.tolist() == [0, 0, 1, 1]
    assert batch.start.tolist() == [0, 2, 5, 6]
    assert batch.chunks.shape == (4, 15, 2)
    assert batch.proposed.tolist() == [3, 3, 2, 2]
    assert batch.executed.tolist() == [2, 1, 2, 1]
    assert batch.reached.tolist() == [1, 2, 3, -1, 6, 7]
    assert batch.block_episode.tolist() == [0, 0, 0, 1, 1, 1]


def test_memory_does_not_grow_with_the_episodes():
    tracemalloc.start()
    rollouts = RolloutSet(synthetic_episodes(40, context_dim=500, action_dim=32, chunk_length=100, steps=300))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    one = rollouts.batch(np.array([0]))
    assert held < one.contexts.nbytes + one.chunks.nbytes


def not_finite():
    record = episode()
    record.boundaries[5].context[0] = np.nan
    return record


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (episode(boundaries=()), "pav encode"),
        (replace(episode(), outcome="unlabelled"), "label"),
        (replace(episode(), decisions=[]), "no whole executed block"),
        (not_finite(), "non-finite"),
    ],
)
def test_an_unusable_episode_is_named_and_left_out(record, message, caplog):
    with pytest.raises(PavError, match=message):
        RolloutSet([record])
    assert len(RolloutSet([record, episode()])) == 1
    assert message in caplog.text


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "there are none"),
        ([episode(), episode(policy_fingerprint="other")], "fingerprint other, and earlier ones policy"),
        ([episode(), episode(stride=10)], "stride 10"),
        ([episode(), *synthetic_episodes(1)], "fingerprint"),
        ([episode(chunk_length=1001)], "chunk length 1001"),
    ],
)
def test_episodes_that_do_not_belong_together_are_refused(records, message):
    with pytest.raises(PavError, match=message):
        RolloutSet(records)


def test_the_split_has_the_papers_sizes_and_keeps_initial_states_together():
    infos = [
        replace(INFO, task=str(task), initial_state_id=str(index % 50))
        for task in range(40)
        for index in range(150)
    ]
    split = split_episodes(infos, 0.14, 0.16, seed=7)
    assert [len(part) for part in split] == [4200, 840, 960]
    states = [{(infos[index].task, infos[index].initial_state_id) for index in part} for part in split]
    assert sum(map(len, states)) == len(set.union(*states)) == 2000
    assert sum(task == "3" for task, _ in states[1]) == 7


@pytest.mark.parametrize("count", range(1, 6))
def test_some_episode_is_always_left_to_train_on(count):
    infos = [replace(INFO, initial_state_id=str(index)) for index in range(count)]
    assert len(split_episodes(infos, 0.49, 0.49, seed=0).training) >= 1


def test_sampling_gives_both_outcomes_equal_mass():
    success = np.arange(4000) % 10 > 0
    drawn = draw_epoch(np.arange(2000), success, True, np.random.default_rng(0))
    assert len(drawn) == 2000
    assert drawn.max() < 2000
    assert success[drawn].mean() == pytest.approx(0.5, abs=0.04)


def test_statistics_by_hand():
    verifier = Verifier(2, 2, 5)
    fit_statistics(verifier, RolloutSet([episode()]).sweep(np.array([0])))
    contexts, actions = verifier.predictor.context_scale, verifier.predictor.action_scale
    assert contexts.mean.tolist() == pytest.approx([9.4, 3])
    assert contexts.deviation.tolist() == pytest.approx([np.std([0, 5, 10, 15, 17]), 1])  # 1 for a constant.
    assert torch.stack([actions.mean, actions.deviation]).tolist() == [[5, 5], [5, 5]]
