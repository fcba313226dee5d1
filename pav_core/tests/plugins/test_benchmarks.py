"""Benchmarks in `pav collect` and `pav eval`. LIBERO itself runs in frameworks/test_libero.py."""

import json
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import robotwin_stand_in
from robotwin_stand_in import STEP_LIMIT

from pav_core.cli.main import main
from pav_core.control.selectors.registry import parse_spec
from pav_core.evaluation.envs.benchmarks import scene_id, task_names
from pav_core.evaluation.envs.paper_setting import SHIPPED_SETTINGS, load_setting
from pav_core.plugins import robotwin
from pav_core.plugins.libero import LiberoEnv, axis_angle
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.policies.profile import load_profile
from pav_core.records.errors import PavError
from pav_core.records.seeds import REPORTING
from pav_core.rollouts.bag import read_episode

TASK = f"robotwin/{robotwin_stand_in.TASK}"
CARD = {"name": "aloha", "fingerprint": "f", "signals": ["context"], "context_dim": 14, "chunk_length": 32}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    robotwin_stand_in.lay_out(tmp_path / "RoboTwin")
    monkeypatch.setenv(robotwin.ROOT_VARIABLE, str(tmp_path / "RoboTwin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    yield
    for name in ("envs", f"envs.{robotwin_stand_in.TASK}", "generate_episode_instructions"):
        sys.modules.pop(name, None)


def rising(step):
    """Every joint rises by `step` an action, far faster than a Franka's limits would allow."""
    return lambda request: {
        "actions": request["state"] + step * np.arange(1, 33)[:, None],
        "context": request["state"],
    }


@pytest.fixture
def server():
    with FakePolicyServer(rising(0.11), {"pav": CARD}) as server:
        yield server


def pav(command, server, *words):
    return main([command, "--setting", "robotwin_pi05_h32", "--task", TASK, "--policy", server.url, *words])


def test_collect_executes_14_values_as_they_are_and_keeps_a_boundary_every_4_steps(server, tmp_path, capsys):
    assert pav("collect", server, "--episodes", "2", "--out", "bags") == 0

    assert capsys.readouterr().out.startswith("Wrote 2 episodes to bags: 2 success")
    records = [read_episode(bag, images=True) for bag in sorted((tmp_path / "bags").iterdir())]
    for record in records:
        info = record.info
        assert (info.task, info.robot, info.max_steps, info.stride) == (TASK, "robotwin", STEP_LIMIT, 4)
        targets = [step.target for step in record.steps]
        np.testing.assert_allclose(targets, np.outer(0.11 * np.arange(1, 11), np.ones(14)), rtol=1e-6)
        assert list(record.boundaries) == [0, 4, 8, 10]
        np.testing.assert_allclose(record.boundaries[8].context, 0.88, rtol=1e-6)
        assert int(info.instruction.split()[2]) % 3 == 2, "the scene must be one that the expert solves"
    assert records[0].info.instruction != records[1].info.instruction
    first = server.requests[0]
    assert first["prompt"] == records[0].info.instruction
    shades = {name: (image.shape, image[0, 112, 112]) for name, image in first["images"].items()}
    shape = (3, 224, 224)
    assert shades == {"cam_high": (shape, 10), "cam_left_wrist": (shape, 20), "cam_right_wrist": (shape, 30)}


def test_eval_stops_at_the_benchmarks_step_limit(server, tmp_path):
    server.script = rising(0.01)
    assert pav("eval", server, "--episodes", "2", "--selector", "fixed:4", "fixed:8", "--json", "r.json") == 0
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    assert [(one["task"], one["successes"], one["mean_queries"]) for one in results] == [
        (TASK, 0, 3),
        (TASK, 0, 2),
    ]


def test_a_scene_and_its_instruction_depend_on_the_seed_alone():
    one, other = (robotwin.RoboTwinEnv(*TASK.split("/")) for _ in range(2))
    in_order = [one.instruction(seed) for seed in range(4)]
    assert [other.instruction(seed) for seed in reversed(range(4))] == in_order[::-1]


def test_a_checkout_in_which_every_scene_fails_is_named(tmp_path):
    env = robotwin.RoboTwinEnv(*TASK.split("/"))
    (tmp_path / "RoboTwin/assets/aloha/config.yml").unlink()
    with pytest.raises(PavError, match=r"solved none of 50 scenes for seed 0 \(AssertionError: paths are"):
        env.reset(0)


@pytest.mark.parametrize(
    ("chunk", "named"),
    [(np.zeros((32, 7)), "not (1 to 500, 14)"), (np.full((32, 14), np.inf), "inf at step 0, column 0")],
)
def test_a_bad_chunk_aborts_the_episode(server, capsys, chunk, named):
    server.script = lambda request: {"actions": chunk, "context": request["state"]}
    assert pav("eval", server, "--episodes", "1", "--selector", "fixed:4") == 1
    assert named in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--profile", "default"], "which robotwin cannot execute. Use a policy for that benchmark"),
        (["--selector", "aac"], "Selector aac reads a Franka's joint targets"),
        (["--setting", "libero_pi05_h10"], "for chunks of 10 actions, but aloha proposes 32"),
        (["--setting", "libero"], "Choose from libero_pi05_h10, "),
        (["--task", "robotwin/lift_pots"], "a task such as lift_pot"),
        (["--task", "libero_goal/10"], "Write libero_goal/ and 0 to 9"),
        (["--task", "libero_90"], "Unknown suite 'libero_90'"),
        (["--task", "libero_goal", "--episodes", "51"], "has only 50 initial states"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_query(server, capsys, words, named):
    assert pav("eval", server, "--selector", "fixed:4", *words) == 1
    assert named in capsys.readouterr().err
    assert server.requests == []


def test_a_missing_benchmark_is_named_with_its_remedy(server, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "libero", None)
    monkeypatch.delenv(robotwin.ROOT_VARIABLE)
    for task, remedy in [("libero_10", "its `libero` extra"), ("robotwin", "set PAV_ROBOTWIN to its folder")]:
        assert (
            main(["collect", "--task", task, "--policy", server.url, "--profile", "libero", "--out", "b"])
            == 1
        )
        assert remedy in capsys.readouterr().err


def test_libero_gives_up_on_a_scene_that_cannot_be_laid_out(monkeypatch):
    class RandomizationError(Exception):
        pass

    monkeypatch.setitem(sys.modules, "robosuite.utils.errors", Mock(RandomizationError=RandomizationError))
    env = Mock(_instruction="open the drawer")
    env._env.env.reset.side_effect = RandomizationError
    with pytest.raises(PavError, match="could not place the objects for 'open the drawer' in 100 tries"):
        LiberoEnv._rebuild_scene(env)
    assert env._env.env.reset.call_count == 100


def test_a_suite_stands_for_its_tasks():
    assert task_names(["robotwin", TASK, "place_cube"]) == [TASK, "robotwin/turn_switch", "place_cube"]
    assert len(task_names(load_setting("libero_pi0_h50").tasks)) == 40


def test_the_reporting_seeds_take_liberos_stored_states_in_order():
    assert [scene_id("libero_10/3", seed) for seed in REPORTING[:50]] == list(map(str, range(50)))


@pytest.mark.parametrize("name", SHIPPED_SETTINGS)
def test_each_shipped_setting_agrees_with_its_name_and_chunk(name):
    setting = load_setting(name)
    assert name.endswith(f"_h{setting.chunk_length}")
    assert load_profile(setting.profile).action_space == "native"
    assert str(parse_spec(setting.selectors[-1])) == f"fixed:{setting.chunk_length}"
    assert setting.chunk_length % int(parse_spec(setting.rollout_selector).values["stride"]) == 0


@pytest.mark.parametrize("angle", [0, 0.3, np.pi - 0.01, np.pi + 0.01])
def test_the_axis_of_a_hand_that_points_down_does_not_flip(angle):
    axis = np.array([0.6, 0, -0.8])
    np.testing.assert_allclose(
        axis_angle(np.append(axis * np.sin(angle / 2), np.cos(angle / 2))), axis * angle
    )
