"""`learn` in a user's own loop, with real bags."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import toy_reach
from scripted_world import pav
from toy_reach import run_episode

from pav_core import Chooser, PavError
from pav_core.control.learn import course
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.summary import FolderIndex

FIXED_ALONE = "learn:verifiers=false"


def learn(folder, episodes, selector=FIXED_ALONE, baseline="fixed:24", options=None, **world):
    rng = np.random.default_rng(len(FolderIndex(folder).episodes))
    with Chooser(selector, baseline=baseline, rollouts=folder, seed=0, **options or {}) as chooser:
        for _ in range(episodes):
            with suppress(RuntimeError):
                run_episode(chooser, rng, **world)
        return chooser.verdict


def candidates_in(folder):
    return [one.info.assignment.candidate for one in FolderIndex(folder).episodes]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt") / "bags"
    return folder, learn(folder, 70)


@pytest.fixture
def bags(learnt, tmp_path):
    return shutil.copytree(learnt[0], tmp_path / "bags")


def test_it_names_the_shorter_horizon_with_its_gain_and_the_next_step(learnt):
    folder, verdict = learnt
    assert (verdict.answer, verdict.run) == ("deploy", f"fixed:{verdict.horizon}")
    assert verdict.horizon <= 6
    assert verdict.startswith(f"Verdict: deploy. Run {verdict.run}: after 70 episodes it has +")
    assert f"pav train {folder} --out" in verdict


def test_the_verdict_gives_both_tallies(learnt):
    folder, verdict = learnt
    outcomes = {name: [] for name in (verdict.run, "fixed:24")}
    for episode in FolderIndex(folder).episodes:
        outcomes.get(episode.info.assignment.candidate, []).append(episode.outcome == "success")
    own, baseline = (f"{sum(one)} of {len(one)}" for one in outcomes.values())
    assert f"It succeeded in {own} episodes, and fixed:24 in {baseline}." in verdict


def test_a_plain_gain_is_not_said_to_need_hundreds_of_episodes(learnt, tmp_path):
    for episode in FolderIndex(learnt[0]).episodes[:30]:
        shutil.copytree(episode.path, tmp_path / episode.path.name)
    verdict = learn(tmp_path, 0)
    assert verdict.answer == "more rollouts"
    assert verdict.episodes_left <= 100


def test_freezing_can_write_the_report(learnt, tmp_path):
    assert pav("train", learnt[0], "--out", tmp_path / "frozen", "--report", tmp_path / "page.html") == 0
    assert f"Run {learnt[1].run}: after 70 episodes" in (tmp_path / "page.html").read_text()


def test_each_bag_holds_its_draw_and_ran_what_was_drawn(learnt):
    episodes = FolderIndex(learnt[0]).episodes
    assert episodes[0].info.assignment.chances == {"fixed:24": 1}
    for episode in episodes:
        draw = episode.info.assignment
        assert sum(draw.chances.values()) == pytest.approx(1)
        assert draw.chances[draw.candidate] > 0
        assert episode.queries == -(-toy_reach.STEPS // int(draw.candidate.removeprefix("fixed:")))


def test_the_bags_are_its_only_memory(learnt, bags):
    assert learn(bags, 0).finding == learnt[1].finding


def test_a_program_that_starts_again_with_one_seed_does_not_repeat_one_draw(tmp_path):
    for _ in range(10):
        learn(tmp_path, 1)
    assert len(set(candidates_in(tmp_path)[1:])) > 1


def test_corrected_labels_change_the_verdict(bags):
    chooser = Chooser(FIXED_ALONE, baseline="fixed:24", rollouts=bags)
    assert chooser.verdict.answer == "deploy"
    for episode in FolderIndex(bags).episodes:
        set_label(episode.path, "success" if episode.info.assignment.candidate == "fixed:24" else "failure")
    assert chooser.verdict.run == "fixed:24"
    assert chooser.verdict.answer != "deploy"


def test_each_task_and_each_policy_is_learnt_apart(bags):
    assert "in 2 episodes" in learn(bags, 2, task="other")
    assert "in 1 episode." in learn(bags, 1, options={"fingerprint": "retrained"})
    chooser = Chooser(FIXED_ALONE, baseline="fixed:24", rollouts=bags)
    assert "after 70 episodes" in chooser.verdict_on("reach")


def test_training_freezes_each_tasks_winner_and_pav_runs_it(learnt, bags, tmp_path, capsys):
    learn(bags, 3, baseline="fixed:12", task="other")
    assert pav("train", bags, "--out", tmp_path / "frozen") == 0
    assert "reach: Verdict: deploy" in capsys.readouterr().out
    stored = json.loads((tmp_path / "frozen/verifier.json").read_text())
    assert (stored["verdict"], stored["tasks"]["reach"]["verdict"]) == ("more rollouts", "deploy")
    chooser, rng = Chooser("pav", verifier=tmp_path / "frozen"), np.random.default_rng(0)
    assert run_episode(chooser, rng).choice.horizon == learnt[1].horizon
    assert run_episode(chooser, rng, task="other").choice.horizon == 12


def test_aborts_that_follow_the_horizon_count_against_it(tmp_path):
    verdict = learn(tmp_path, 50, raises=True, level=1)
    assert {one.outcome for one in FolderIndex(tmp_path).episodes} == {"success", "aborted"}
    assert verdict.horizon <= 6


def test_when_nothing_ever_succeeds_it_says_to_stop(tmp_path):
    verdict = learn(tmp_path, 80, "learn", level=0)
    assert verdict.is_final
    assert verdict.answer == "keep fixed:24"
    assert "Stop: no horizon helps" in verdict


def test_it_resumes_after_a_kill_and_shares_its_folder_with_another_process(tmp_path):
    program = (
        "import sys, numpy, pav_core, toy_reach\n"
        f"chooser = pav_core.Chooser({FIXED_ALONE!r}, baseline=24, rollouts=sys.argv[1])\n"
        "for _ in range(5000): toy_reach.run_episode(chooser, numpy.random.default_rng()); print(flush=True)"
    )
    support = Path(toy_reach.__file__).parent
    with subprocess.Popen(
        [sys.executable, "-c", program, tmp_path], cwd=support, stdout=subprocess.PIPE
    ) as other:
        for _ in range(5):
            assert other.stdout.readline()
        learn(tmp_path, 5)
        other.kill()
    counted = sum(bool(one.counts_as) for one in FolderIndex(tmp_path).episodes)
    assert counted >= 10
    assert f" {counted + 1} episodes" in learn(tmp_path, 1)


def test_it_trains_a_verifier_beside_the_episodes_and_then_tries_it(bags, tmp_path, monkeypatch):
    monkeypatch.setattr(course, "TRAININGS", (70,))
    rng, deadline = np.random.default_rng(0), time.monotonic() + 240
    with Chooser("learn", baseline="fixed:24", rollouts=bags) as chooser:
        run_episode(chooser, rng)
        assert not list(bags.glob("verifiers/*/*/candidates.json"))  # The episode did not wait for it.
        while not (listings := list(bags.glob("verifiers/*/trained70-*/candidates.json"))):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert json.loads(listings[0].read_text())["fault"] == ""
        assert any(run_episode(chooser, rng).candidate.startswith("trained70-") for _ in range(60))


def test_a_given_verifier_joins_with_several_operating_points(learnt, bags, tmp_path):
    words = ("--recipe", "paper", "--epochs", 1, "--baseline", "fixed:24", "--out", tmp_path / "paper")
    assert pav("train", bags, *words) == 0
    learn(bags, 5, options={"verifier": tmp_path / "paper"})
    offered = {name for one in FolderIndex(bags).episodes for name in one.info.assignment.chances}
    assert len({name for name in offered if name.startswith("given-") and ":beta=" in name}) > 1
    with pytest.raises(PavError, match="control rate of 15"):
        learn(bags, 1, options={"verifier": tmp_path / "paper", "control_rate": 3})


@pytest.mark.parametrize(
    ("selector", "options", "cause"),
    [
        ("learn", {"baseline": None}, "has no baseline"),
        ("learn", {"rollouts": None}, "no folder for its bags"),
        ("learn", {"tolerance": 3}, "tolerance"),
        ("learn:tolerance=0.1", {"tolerance": 0.2}, "given twice"),
        ("learn", {"chunk_length": 4}, "longer than the policy's chunk"),
        ("fixed:4", {"max_queries": 3}, "is for the selector learn"),
    ],
)
def test_what_it_refuses(selector, options, cause, tmp_path):
    with pytest.raises(PavError, match=cause):
        Chooser(selector, **{"baseline": "fixed:8", "rollouts": tmp_path} | options)
