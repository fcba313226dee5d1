"""`learn` through `Chooser` and the broker."""

from types import SimpleNamespace

import numpy as np
import pytest

from pav_core import ActionChunkBroker, Chooser, PavError
from pav_core.rollouts.bag import read_episode

CHUNK = np.ones((16, 2))
STEPS = 16
LEARN = "learn:verifiers=false"


def play(chooser):
    """It succeeds with any horizon shorter than the chunk."""
    with chooser.episode("reach") as episode:
        while episode.step < STEPS:
            for _ in episode.prefix(CHUNK, state=[episode.step]):
                episode.observe(state=[episode.step])
        episode.label(episode.choice.horizon < len(CHUNK))
    return episode


def test_it_leaves_a_baseline_that_fails_and_a_new_chooser_goes_on_from_the_bags(tmp_path):
    with Chooser(LEARN, baseline="fixed:16", rollouts=tmp_path, control_rate=30, seed=0) as chooser:
        episodes = [play(chooser) for _ in range(40)]
        verdict = chooser.verdict
    assert verdict.horizon < 16
    assert sum(episode.candidate != "fixed:16" for episode in episodes[20:]) > 10
    assert all(episode.candidate == f"fixed:{episode.choice.horizon}" for episode in episodes)
    with Chooser(LEARN, baseline="fixed:16", rollouts=tmp_path) as chooser:
        assert chooser.verdict == verdict
        assert read_episode(play(chooser).bag).info.control_rate == 30


def test_the_verdict_follows_each_label_and_each_correction(tmp_path):
    with Chooser(LEARN, baseline=16, rollouts=tmp_path, seed=0) as chooser:
        for _ in range(6):
            play(chooser)
        before, episode = chooser.verdict, play(chooser)
        assert (after := chooser.verdict) != before
        episode.discard()
        assert chooser.verdict == before
        episode.label(episode.choice.horizon < len(CHUNK))
        assert chooser.verdict == after


def test_the_broker_learns_around_its_action_horizon(tmp_path):
    policy = SimpleNamespace(infer=lambda obs: {"actions": CHUNK})
    broker = ActionChunkBroker(policy, 16, LEARN, rollouts=tmp_path, seed=0)
    for _ in range(20):
        for step in range(STEPS):
            broker.infer({"joints": [step]})
        broker.label(broker.episode.choice.horizon < len(CHUNK))
    assert broker.verdict.horizon < 16
    assert read_episode(broker.episode.bag).info.baseline == 16
    broker.close()


@pytest.mark.parametrize("missing", ["baseline", "rollouts"])
def test_it_needs_a_baseline_and_a_folder(tmp_path, missing):
    options = {"baseline": 8, "rollouts": tmp_path, missing: None}
    with pytest.raises(PavError, match={"baseline": "baseline", "rollouts": "folder"}[missing]):
        Chooser("learn", **options)
