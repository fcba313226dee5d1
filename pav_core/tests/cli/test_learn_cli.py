"""`pav learn`."""

import json

import pytest
from scripted_world import SETUP, pav, use_in_commands

from pav_core.control.learn.learner import Learner
from pav_core.control.learn.settings import LearnSettings
from pav_core.evaluation.learning import _lane, learn
from pav_core.evaluation.workers.runner import Runner
from pav_core.rollouts.summary import FolderIndex

LEARN = ("learn", "--task", "place_cube", "--baseline", "fixed:50", "--no-images", "--no-verifiers")


@pytest.fixture(autouse=True)
def world(monkeypatch, tmp_path):
    use_in_commands(monkeypatch, tmp_path)
    monkeypatch.chdir(tmp_path)


def played(folder):
    return [(one.info.seed, one.info.assignment, one.outcome) for one in FolderIndex(folder).episodes]


def test_it_learns_reports_and_is_frozen_and_compared(capsys, tmp_path):
    assert pav(*LEARN, "--episodes", 70, "--out", "bags", "--json", "r.json", "--report", "r.html") == 0
    result = json.loads((tmp_path / "r.json").read_text())
    [task] = result["tasks"]
    assert result["verdict"] == "deploy"
    assert len(task["episodes"]) == sum(one["episodes"] for one in task["candidates"]) == 70
    assert task["verdict_reason"] in capsys.readouterr().out
    assert task["run"] in (tmp_path / "r.html").read_text()
    assert pav("train", "bags", "--out", "frozen") == 0
    words = ("--verifier", "frozen", "--selector", "pav", "fixed:50", "--episodes", 6, "--json", "e.json")
    assert pav("eval", "--task", "place_cube", *words) == 0
    frozen = json.loads((tmp_path / "e.json").read_text())["results"][0]
    assert f"fixed:{frozen['mean_horizon']:.0f}" == task["run"]


def test_the_same_command_resumes_and_says_how_to_go_on(capsys, tmp_path):
    assert pav(*LEARN, "--episodes", 4, "--out", "parts") == 0
    assert "To go on, run the same command with --episodes" in capsys.readouterr().out
    for folder in ("parts", "parts", "whole"):
        assert pav(*LEARN, "--episodes", 10, "--out", folder) == 0
    assert played(tmp_path / "parts") == played(tmp_path / "whole")
    assert [seed for seed, _, _ in played(tmp_path / "whole")] == list(range(10))


def test_two_workers_give_the_episodes_of_one(tmp_path):
    for workers in (1, 2):
        learner = Learner(tmp_path / str(workers), 50, LearnSettings(verifiers=False))
        with Runner(SETUP, workers) as runner:
            learn(runner, learner, ["place_cube"], range(8), images=False, workers=workers)
    assert played(tmp_path / "1") == played(tmp_path / "2")


def test_a_second_run_in_the_folder_takes_other_scenes(tmp_path):
    with _lane(tmp_path):
        assert pav(*LEARN, "--episodes", 2, "--out", tmp_path) == 0
    assert [seed for seed, _, _ in played(tmp_path)] == [100_000, 100_001]


@pytest.mark.parametrize(
    ("words", "cause"),
    [(("--baseline", "fixed:51"), "longer than the policy's chunk"), (("--tolerance", 3), "tolerance")],
)
def test_what_it_refuses(words, cause, capsys):
    assert pav(*LEARN, "--out", "bags", *words) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
