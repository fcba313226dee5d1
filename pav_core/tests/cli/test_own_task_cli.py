"""`--policy python:FILE:NAME` and `--task gym:ID`."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from scripted_world import Slider, pav

from pav_core.cli.options import keyword
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.files import claim
from pav_core.rollouts.bag import read_episode

TASK, POLICY = "gym:mine.world:Reach-v0", "python:mine/world.py:act"
OWN = ("--task", TASK, "--policy", POLICY)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A user's folder, which nothing but being the working directory makes importable."""
    (tmp_path / "mine").mkdir()
    shutil.copy(Path(__file__).parents[3] / "test_support/own_world.py", tmp_path / "mine/world.py")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    registered = gymnasium.registry.pop("Reach-v0", None)
    yield
    gymnasium.registry.pop("Reach-v0", None)
    gymnasium.registry.update({"Reach-v0": registered} if registered else {})
    for name in ("mine", "mine.world", "other"):
        sys.modules.pop(name, None)


def episodes(*words):
    assert pav("eval", *words, "--json", "results.json") == 0
    return json.loads(Path("results.json").read_text())["episodes"]


def worker(**setup):
    return Worker(Setup(POLICY, tasks=(TASK,), **setup))


def test_the_main_job_runs_on_a_policy_that_gives_only_actions(tmp_path, capsys):
    assert (
        pav("collect", *OWN, "--stride", 2, "--baseline", "fixed:6", "--episodes", 16, "--out", "bags") == 0
    )
    bags = sorted((tmp_path / "bags").iterdir())
    info = read_episode(bags[0]).info
    assert (len(bags), info.task, info.stride, info.baseline, info.max_steps) == (16, TASK, 2, 6, 20)
    assert pav("train", "bags", "--recipe", "paper", "--epochs", 1, "--out", "verifier") == 0
    assert pav("tune", "verifier", "--policy", POLICY, "--episodes", 2) == 0
    compared = ("--verifier", "verifier", "--selector", "pav", "fixed:6", "--episodes", 4)
    assert len(episodes(*OWN, *compared, "--report", "report.html")) == 8
    assert TASK in Path("report.html").read_text()

    capsys.readouterr()
    assert pav("eval", *OWN, *compared, "--env-arg", "form=dict") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "but the verifier takes" in line
    assert "aborted" not in line


def test_workers_give_the_same_episodes():
    words = (*OWN, "--selector", "random", "fixed:12", "--episodes", 6, "--env-arg", "form=pictures")
    in_workers = episodes(*words, "--workers", 2)
    assert in_workers == episodes(*words)
    assert {episode["outcome"] for episode in in_workers} == {"success", "failure"}


def test_progress_is_kept_apart_by_the_environments_arguments(capsys):
    def outcomes(tolerance):
        words = ("--selector", "fixed:4", "--episodes", 3, "--progress", "kept")
        return {one["outcome"] for one in episodes(*OWN, *words, "--env-arg", f"tolerance={tolerance}")}

    assert (outcomes(0.5), outcomes(0)) == ({"success"}, {"failure"})
    assert "Resuming" not in capsys.readouterr().err
    assert outcomes(0.5) == {"success"}
    assert "Resuming: 3 episodes" in capsys.readouterr().err


def test_a_short_run_leaves_an_interrupted_long_ones_episodes(capsys):
    Path("other.py").write_text(
        "from mine.world import act\nleft = [9]\n"
        "def stop(observation):\n"
        "    left[0] -= observation[-1] == 0\n"
        "    if left[0] == 0: left[0] = -1; raise KeyboardInterrupt\n"
        "    return act(observation)\n"
    )
    command = (
        "eval",
        "--task",
        TASK,
        "--policy",
        "python:other.py:stop",
        "--selector",
        "fixed:4",
        "--episodes",
    )
    assert [pav(*command, count) for count in (30, 1, 40)] == [130, 0, 0]
    assert "Resuming: 6 episodes" in capsys.readouterr().err
    assert not list(Path("cache").rglob("*.progress"))


def test_a_second_collect_names_the_first_and_drafts_are_cleared(tmp_path, capsys):
    command = ("collect", *OWN, "--episodes", 1, "--out", "bags")
    with claim(tmp_path / "bags"):
        assert pav(*command) == 1
    assert "bags is in use by another run" in capsys.readouterr().err
    (tmp_path / "bags/.killed.1234.draft").mkdir(parents=True)
    assert pav(*command) == 0
    assert [bag.name[:8] for bag in (tmp_path / "bags").iterdir()] == ["gym_mine"]
    assert capsys.readouterr().err == "", "no progress bar goes into a pipe"


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("--policy python:other.py", "", "Write python:FILE:NAME"),
        ("--policy python:lost.py:act", "", "There is no Python file"),
        ("", "import no_such_thing", "No module named 'no_such_thing' (other.py, line 2)"),
        ("", "def act(:", "SyntaxError"),
        ("", "raise SystemExit('usage')", "SystemExit: usage"),
        ("", "def plan(obs): pass", "has no function 'act', only plan"),
        ("", "def act(obs): return obs['pixels']", "raised IndexError"),
        ("", "def act(obs): pass", "chunk is a NoneType"),
        ("", "def act(obs): return np.zeros(2)", "has shape (2,)"),
        ("", "def act(obs): return np.zeros((2, 8))", "has shape (2, 8), not (1 to 500, 2)"),
        ("", "def act(obs): return np.full((8, 2), np.nan)", "holds nan at step 0, column 0"),
        ("", "def act(obs): return np.zeros((3, 2))", "longer than the policy's chunk of 3"),
        (
            "",
            "act = lambda obs: dict(actions=np.zeros((8, 2)), context=np.ones(1 + (obs[4] > 0)))",
            "from 1 to 2",
        ),
        ("--task gym:Raech-v0", None, "Gymnasium does not know gym:Raech-v0"),
        ("--task gym:lost:Reach-v0", None, "No module named 'lost'"),
        ("--task gym:CartPole-v1", None, "The actions of gym:CartPole-v1 are Discrete(2)"),
        ("--env-arg colour=red", None, "unexpected keyword argument 'colour'"),
        ("--env-arg form=dict --env-arg form=vector", None, "gives form twice"),
        ("--task place_cube --env-arg form=dict", None, "--env-arg is for Gymnasium"),
        (
            "--env-arg success_key=won",
            None,
            "no success or failure in a whole episode; its last info holds won",
        ),
        ("--env-arg fault=grows", None, "went from shape (5,) to (6,)"),
        ("--env-arg fault=raises", None, "RuntimeError: the cable has snapped (world.py, line"),
    ],
)
def test_bad_input_gets_one_line_and_no_bag(tmp_path, capsys, words, code, message):
    Path("other.py").write_text(f"import numpy as np\n{code}")
    defaults = {"--task": TASK, "--policy": POLICY if code is None else "python:other.py:act"}
    rest = [word for flag, value in defaults.items() if flag not in words for word in (flag, value)]
    assert pav("collect", *words.split(), *rest, "--selector", "fixed:4", "--out", "bags") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "bags").exists()


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), ("1e-2", 0.01), ("FALSE", False), ("[1, 2]", [1, 2]), ("'3'", "3"), ("reach-v3", "reach-v3")],
)
def test_an_env_arg_is_a_literal_or_text(text, value):
    assert repr(keyword(f"key = {text}")) == repr(("key", value))


def test_the_function_gets_the_environments_own_observation():
    own = worker(env_args={"form": "pictures", "success_key": "success"})
    function, seen = own.policy._function, []
    own.policy._function = lambda observation, seed: function(seen.append(observation) or observation, seed)
    record = own.run(Job(TASK, "fixed:3", 0, contexts=True, images=True))
    assert (seen[-1]["cam/top"].shape, seen[-1]["robot"].keys()) == ((6, 8, 3), {"point"})
    assert (record.outcome, record.info.instruction) == ("success", "reach the goal")
    np.testing.assert_array_equal(
        record.decisions[-1].state, [*seen[-1]["goal"], *seen[-1]["robot"]["point"]]
    )
    assert record.info.context_source.endswith(":cam%2Ftop")


def test_a_stock_server_drives_a_gymnasium_task(tmp_path):
    Path("profile.yaml").write_text("action_space: native\ncameras: {front: null, wrist: null, side: null}")
    with FakePolicyServer(lambda request: {"actions": np.full((10, 2), 0.01)}) as server:
        words = ("--policy", server.url, "--profile", "profile.yaml", "--episodes", 1, "--out", "bags")
        assert pav("collect", "--task", TASK, *words) == 0
    [record] = map(read_episode, (tmp_path / "bags").iterdir())
    assert (record.info.context_source, record.outcome == "aborted") == ("state", False)


def test_a_function_drives_an_arm_by_joint_targets():
    Path("other.py").write_text("def stay(seen):\n    return [seen['state']] * (1 + len(seen['images']))")
    own = Worker(Setup("python:other.py:stay", open_env=Slider, tasks=("press_button",)))
    record = own.run(Job("press_button", "fixed:4", 0))
    assert (record.outcome, len(record.decisions), own.policy.info.is_native) == ("failure", 30, False)


def test_the_bags_of_learn_can_train_a_verifier_although_the_policy_gives_no_context():
    assert pav("learn", *OWN, "--baseline", "fixed:4", "--episodes", 25, "--out", "bags") == 0
    assert pav("train", "bags", "--recipe", "anchored", "--out", "verifier") == 0
    assert json.loads(Path("verifier/verifier.json").read_text())["context_source"] == "state"
