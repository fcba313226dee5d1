"""LIBERO itself, with robosuite and MuJoCo. It needs LIBERO's assets."""

import json
import pickle
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from pav_core.cli.main import main
from pav_core.plugins import libero
from pav_core.plugins.libero import LiberoEnv
from pav_core.policies.fake_server import FakePolicyServer
from pav_core.rollouts.bag import read_episode

CARD = {"name": "rising", "fingerprint": "f", "signals": ["context"], "context_dim": 8, "chunk_length": 10}
UP = np.array([0, 0, 0.5, 0, 0, 0, -1])


@pytest.mark.parametrize("suite", libero.STEP_LIMITS)
def test_each_suite_builds_and_a_stored_state_fixes_the_scene(suite):
    with closing(LiberoEnv(suite, 3)) as env:
        scenes = []
        for seed in (4, 5, 54):
            env.reset(seed)
            assert env.verdict() is None
            scenes.append(env._env.sim.data.body_xpos.copy())
    np.testing.assert_allclose(scenes[0], scenes[2], atol=1e-6)
    assert np.abs(scenes[0] - scenes[1]).max() > 1e-3


def test_an_episode_starts_as_liberos_own_interface_starts_it():
    suite = "libero_object"
    with closing(LiberoEnv(suite, 3)) as env:
        env.reset(2_000_004)
        state, pictures, instruction = env.state(), env.render(), env.instruction(0)
        assert env.verdict() is None

    from libero.libero import benchmark
    from libero.libero.envs import OffScreenRenderEnv
    from PIL import Image
    from robosuite.utils.transform_utils import quat2axisangle

    tasks = benchmark.get_benchmark(suite)()
    assert (tasks.n_tasks, len(tasks.get_task_init_states(3))) == (10, libero.INITIAL_STATES)
    assert instruction == tasks.get_task(3).language
    path = tasks.get_task_bddl_file_path(3)
    with closing(OffScreenRenderEnv(bddl_file_name=path, camera_heights=256, camera_widths=256)) as own:
        own.seed(7 + 4)
        own.reset()
        own.set_init_state(tasks.get_task_init_states(3)[4])
        for _ in range(10):
            seen = own.step([0, 0, 0, 0, 0, 0, -1])[0]
    expected = [
        *seen["robot0_eef_pos"],
        *quat2axisangle(seen["robot0_eef_quat"]),
        *seen["robot0_gripper_qpos"],
    ]
    np.testing.assert_allclose(state, expected, atol=1e-5)
    for camera, key in [("front", "agentview_image"), ("wrist", "robot0_eye_in_hand_image")]:
        turned = Image.fromarray(seen[key]).rotate(180).resize((224, 224), Image.Resampling.BILINEAR)
        assert np.abs(pictures[camera] - np.asarray(turned, float)).mean() < 1


def test_liberos_goal_is_the_verdict():
    with closing(LiberoEnv("libero_goal", 7)) as env:
        assert env.instruction(0) == "turn on the stove"
        env.reset(0)
        env._env.sim.data.set_joint_qpos("flat_stove_1_button", 1.0)
        env.act(UP)
        assert env.verdict()[0] == "success"
        env.reset(0)
        assert env.verdict() is None


def test_a_reset_tries_again_after_a_failed_placement_but_not_after_ctrl_c(monkeypatch):
    with closing(LiberoEnv("libero_goal", 7)) as env:
        from robosuite.utils.errors import RandomizationError

        monkeypatch.setattr(
            env._env.env, "reset", Mock(side_effect=[RandomizationError("no room"), KeyboardInterrupt, None])
        )
        with pytest.raises(KeyboardInterrupt):
            env.reset(0)


def test_a_file_of_initial_states_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Payload(), tmp_path / "states")
    with pytest.raises(pickle.UnpicklingError):
        libero._load_array(tmp_path / "states")
    assert not (tmp_path / "ran").exists()


def test_collect_train_and_eval(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(libero.STEP_LIMITS, "libero_object", 10)

    def rising(request):
        return {"actions": np.tile(UP, (10, 1)), "context": request["observation/state"]}

    with FakePolicyServer(rising, {"pav": CARD}) as server:
        shared = ["--setting", "libero_pi05_h10", "--task", "libero_object/0", "--policy", server.url]
        assert main(["collect", *shared, "--seed", "49", "--episodes", "3", "--out", "bags"]) == 0
        bags = sorted(Path("bags").iterdir())
        assert main(["label", str(bags[0]), "success"]) == 0
        assert main(["train", "bags", "--out", "verifier", "--recipe", "paper", "--epochs", "1"]) == 0
        outputs = ["--json", "results.json", "--report", "report.html"]
        assert main(["eval", *shared, "--episodes", "1", "--verifier", "verifier", *outputs]) == 0

    assert list(server.requests[0])[:3] == [
        "observation/image",
        "observation/wrist_image",
        "observation/state",
    ]
    records = [read_episode(bag, images=True) for bag in bags]
    assert [record.info.initial_state_id for record in records] == ["49", "0", "1"]
    start, end = records[1].boundaries[0], records[1].boundaries[10]
    assert sorted(end.images) == ["front", "wrist"]
    assert end.state[2] - start.state[2] > 0.03, "the hand must have risen"
    results = json.loads(Path("results.json").read_text())["results"]
    assert {one["selector"]: one["mean_queries"] for one in results[1:]} == {"fixed:5": 2, "fixed:10": 1}
    assert results[0]["selector"] == "pav"
