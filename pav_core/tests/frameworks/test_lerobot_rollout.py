"""The real `lerobot-rollout`, with the plug-in and the simulated robot installed as a user installs them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pexpect
import pytest
import torch
from lerobot.scripts import lerobot_rollout
from tiny_lerobot import around, save_policy, tiny_offline_models

from pav_core.rollouts.bag import read_bag

ROOT = Path(__file__).parents[3]
SHAPES = {"observation.images.top": (3, 32, 32), "observation.state": (3,)}
NARROW = {"vision_backbone": "resnet_narrow"}
STEPS = 16
GROUP_NORM = {"use_group_norm": True}
"""Batch norm cannot be set up on the 1x1 feature map of such small pictures."""
PATIENCE = 300
RIGHT, LEFT = "\x1b[C", "\x1b[D"


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    sources, target = tmp_path_factory.mktemp("sources"), str(tmp_path_factory.mktemp("installed"))
    plugins = (ROOT / "lerobot_strategy_pav", ROOT / "benchmarks/lerobot/lerobot_robot_ball")
    copies = [shutil.copytree(plugin, sources / plugin.name) for plugin in plugins]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, *copies], check=True
    )
    with pytest.MonkeyPatch.context() as patch, tiny_offline_models():
        patch.syspath_prepend(target)
        patch.setenv("PYTHONPATH", os.pathsep.join([target, str(ROOT / "pav_core")]))
        lerobot_rollout.register_third_party_plugins()
        yield


@pytest.fixture(scope="module")
def act(tmp_path_factory, installed):
    return save_policy(tmp_path_factory.mktemp("act"), "act", SHAPES, 3, around(0.5, 0.2), **NARROW).folder


@pytest.fixture
def rollout(monkeypatch, tmp_path):
    """Runs the command in this process, where the tiny models stand in for downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["lerobot-rollout", "--play_sounds=false", *words])
        lerobot_rollout.main()

    return run


def records_in(folder):
    episodes = [one for path in folder.rglob("metadata.yaml") for one in read_bag(path.parent).episodes]
    return [one.record for one in sorted(episodes, key=lambda one: one.start_time)]


@pytest.mark.parametrize(
    ("kind", "settings", "horizon", "multiplier"),
    [
        ("act", NARROW, 5, 1),
        ("act", NARROW, 11, 2),
        ("diffusion", GROUP_NORM, 3, 1),
        ("diffusion", GROUP_NORM, 15, 1),
        ("smolvla", {}, 7, 1),
        ("pi05", {"use_relative_actions": True, "num_inference_steps": 2}, 7, 1),
    ],
)
def test_a_fixed_horizon_gives_the_actions_of_lerobots_own_loop(
    kind, settings, horizon, multiplier, rollout, tmp_path, monkeypatch
):
    from lerobot_robot_ball.simulated import BallRobot

    sent, send, look = [], BallRobot.send_action, BallRobot.get_observation
    # Each step has its own noise, so a query at another step would show.
    monkeypatch.setattr(
        BallRobot, "get_observation", lambda self: torch.manual_seed(len(sent)) and look(self)
    )
    monkeypatch.setattr(
        BallRobot, "send_action", lambda self, one: sent.append([*one.values()]) or send(self, one)
    )
    monkeypatch.setattr(
        BallRobot, "episode_ended", property(lambda self: self.latest.elapsed_steps[0] >= STEPS)
    )
    folder = save_policy(tmp_path / "policy", kind, SHAPES, 3, around(0.5, 0.2), **settings).folder
    common = [f"--policy.path={folder}", "--robot.type=ball", "--robot.scenes=2", "--task=place the cube"]
    common += [
        "--robot.env.fps=600",
        f"--fps={600 // multiplier}",
        f"--interpolation_multiplier={multiplier}",
    ]
    common += ["--return_to_initial_position=false"]

    rollout(*common, "--strategy.type=base", f"--policy.n_action_steps={horizon}")
    own = sent.copy()
    sent.clear()
    rollout(
        *common, "--strategy.type=pav", f"--strategy.selector=fixed:{horizon}", "--strategy.num_episodes=2"
    )

    assert len(own) == 2 * STEPS
    assert len(np.unique(own, axis=0)) > STEPS
    np.testing.assert_array_equal(sent, own)
    first, _ = records_in(tmp_path / "outputs/pav")
    assert {len(one.actions) for one in first.decisions} == {{"act": 12, "diffusion": 15}.get(kind, 50)}
    recorded = [step.target for step in first.steps]
    np.testing.assert_allclose(recorded[: len(own[:STEPS:multiplier])], own[:STEPS:multiplier], atol=1e-5)
    assert (first.info.control_rate, first.info.task) == (600 // multiplier, "place the cube")
    assert first.info.baseline == {"act": 6, "diffusion": 6}.get(kind, 50)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--inference.type=remote"], "--inference.type=remote decides by itself"),
        (["--inference.type=rtc"], "--inference.type=rtc decides by itself"),
        (["--policy.temporal_ensemble_coeff=0.01", "--policy.n_action_steps=1"], "temporal ensembling"),
        (["--strategy.selector=fixed:13"], "13"),
        (["--strategy.baseline=13"], "13"),
        (["--strategy.selector=lern"], "learn"),
        (["--strategy.selector=pav"], "verifier"),
        (['--robot.camera_names=["top","side"]', "--rename_map={observation.images.top: x}"], "images.top"),
        ([], "reads your labels from the terminal"),
    ],
)
def test_what_it_cannot_serve_gets_one_line_before_the_robot_moves(words, named, act, rollout, tmp_path):
    log = tmp_path / "commands"
    robot = ["--robot.type=ball_hardware", f"--robot.log={log}"]
    with pytest.raises(SystemExit, match=named) as refusal:
        rollout("--strategy.type=pav", f"--policy.path={act}", *robot, *words)
    assert "\n" not in str(refusal.value)
    assert not log.exists()
    assert not records_in(tmp_path)


def test_an_operator_labels_undoes_discards_and_quits(act, tmp_path):
    log = tmp_path / "commands"
    words = ["--strategy.type=pav", f"--policy.path={act}", "--play_sounds=false", "--duration=600"]
    words += ["--robot.type=ball_hardware", f"--robot.log={log}", "--robot.max_relative_target=0.02"]
    command = str(Path(sys.executable).with_name("lerobot-rollout"))
    child = pexpect.spawn(command, words, cwd=tmp_path, encoding="utf-8", timeout=PATIENCE)

    def start():
        child.expect("Set up the scene")
        child.send(RIGHT)
        child.expect(r"Episode \d of 50 runs fixed:\d+")
        child.expect("had to be clamped")  # The robot's own limit has met an action of the policy's.

    try:
        child.expect("PAV records in outputs/pav/ball_hardware-act-")
        assert not log.exists()
        start()
        child.send("s")
        child.expect(r"(?s)Success\..*Verdict.*u: undo")
        child.send("u")
        child.expect("How did it go")
        child.send("f")
        child.expect(r"(?s)Failure\..*?Verdict")
        start()
        child.send(LEFT)
        child.expect("Discarded")
        start()
        child.send(RIGHT)
        child.expect("How did it go")
        child.send("S")
        start()
        child.send("\x1b")
        child.expect(pexpect.EOF)
    finally:
        child.close(force=True)
    assert child.exitstatus == 0
    records = records_in(tmp_path)
    assert [record.counts_as for record in records] == ["failure", None, "success", "failure"]
    commands = np.array([[*json.loads(line).values()] for line in log.read_text().splitlines()])
    at_rest = records[0].steps[0].measured
    np.testing.assert_allclose(
        commands[0], records[0].steps[0].target.clip(at_rest - 0.02, at_rest + 0.02), atol=1e-6
    )
    np.testing.assert_allclose(commands[-1], at_rest, atol=0.05)


def test_the_benchmark_trains_act_and_learns_its_horizon(tmp_path):
    script = [sys.executable, ROOT / "benchmarks/lerobot/end_to_end.py", "--short"]
    subprocess.run([*script, "--work", tmp_path / "work", "--results", tmp_path], check=True, timeout=1800)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["before"]["flags"] == ["--strategy.type=base", "--policy.n_action_steps=100"]
    assert summary["before"]["episodes"] == summary["after"]["episodes"] > 0
    records = records_in(tmp_path / "work/bags")
    assert {record.info.baseline for record in records} == {100}
    assert len({record.info.assignment.candidate for record in records}) > 1
    logged = [line.split(",")[1] == "1" for line in (tmp_path / "learn.csv").read_text().splitlines()]
    assert [record.outcome == "success" for record in records] == logged
