"""Run, record, encode, train and run again, with the built-in policy on real DDS."""

from pathlib import Path

import numpy as np
from harness import Processes, Ros, wait_for
from stack import bring_up

from pav_core.cli.main import main
from pav_core.control.selectors.pav import PavSelector
from pav_core.policies.registry import open_policy
from pav_core.records.episode import EpisodeRecord
from pav_core.records.proposal import Proposal
from pav_core.rollouts.bag import write_episode
from pav_core.rollouts.folder import labelled_episodes
from pav_core.rollouts.messages import unpack_decision
from pav_core.verifier.checkpoint import load_verifier
from pav_msgs.msg import Decision

TASK = "press_button"


def pav(*words: object) -> None:
    assert main([str(word) for word in words]) == 0


def episodes(folder: Path) -> list[EpisodeRecord]:
    return sorted(labelled_episodes([folder]), key=lambda record: record.info.seed)


def test_from_recorded_episodes_to_a_deployed_verifier(
    ros: Ros, processes: Processes, tmp_path: Path
) -> None:
    recorded, rewritten, collected, again = (
        tmp_path / name for name in ("ros", "rewritten", "collected", "again")
    )
    heard = ros.listen(Decision, "/pav/decision")
    launch = bring_up(processes, TASK, recorded, selector="random", max_steps=45)
    ros.meet_executor()  # With `episodes`, the launch could begin before this test hears it.
    assert processes.node("series", episodes=2, seed=5).wait(180) == 0
    assert launch.stop() == 0
    pav("encode", recorded, "--policy", "builtin")
    records = episodes(recorded)
    assert [record.info.initial_state_id for record in records] == ["5", "6"]

    # The bags hold every decision, and the decisions account for every step.
    wait_for(lambda: len(heard) >= sum(len(record.decisions) for record in records), "the decisions")
    for record in records:
        sent = [unpack_decision(message) for message in heard if message.episode_id == record.info.episode_id]
        assert [kept.step for kept in record.decisions] == [decision.step for decision in sent]
        for kept, decision in zip(record.decisions, sent, strict=True):
            np.testing.assert_array_equal(kept.actions, decision.actions)
        ends = np.cumsum([decision.choice.horizon for decision in record.decisions])
        assert [decision.step for decision in record.decisions] == [0, *ends[:-1]]
        assert record.decisions[-1].step <= len(record.steps) <= ends[-1]

    # `pav collect` starts the same episodes from the same seeds, and keeps the same boundaries.
    pav("collect", "--task", TASK, "--episodes", 2, "--seed", 5, "--out", collected)
    for live, lockstep in zip(records, episodes(collected), strict=True):
        assert live.info.policy_fingerprint == lockstep.info.policy_fingerprint
        assert live.decisions[0].choice.horizon == lockstep.decisions[0].choice.horizon
        np.testing.assert_allclose(live.decisions[0].actions, lockstep.decisions[0].actions, atol=0.02)
        common = set(range(min(len(live.steps), len(lockstep.steps))))
        assert live.boundaries.keys() & common == lockstep.boundaries.keys() & common

    # An episode trains the same verifier, whichever of the two wrote its bag.
    for record in records:
        write_episode(rewritten, record)
    for folder in (recorded, rewritten):
        pav("train", folder, collected, "--out", f"{folder}-verifier", "--recipe", "paper", "--epochs", 2)
    verifier, twin = (load_verifier(Path(f"{folder}-verifier")) for folder in (recorded, rewritten))
    assert verifier.recipe.card.weights_sha256 == twin.recipe.card.weights_sha256

    launch = bring_up(
        processes, TASK, again, episodes=1, seed=7, verifier=f"{recorded}-verifier", max_steps=20
    )
    selector = PavSelector(verifier, open_policy("builtin").info)
    assert launch.wait(180) == 0
    [record] = episodes(again)
    assert (record.info.selector, record.info.initial_state_id) == ("pav", "7")
    for decision in record.decisions:
        expected = selector.select(Proposal(decision.actions, decision.context), decision.state)
        np.testing.assert_allclose(decision.choice.scores, expected.scores, atol=1e-4)
        assert decision.choice.horizon == expected.horizon
