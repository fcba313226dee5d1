from itertools import groupby, islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pav_core.arm.robot.franka import HOME
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.cli.main import main
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.plugins.franka.builtin import SHIPPED_POLICY, TELEOP_POLICY, policy_folder
from pav_core.plugins.franka.builtin.teleoperation import SEEDS, teleoperate
from pav_core.plugins.franka.simulator.demonstrator import top_down_joints
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.simulator.scenes import POST_X, StackPastPost
from pav_core.plugins.franka.simulator.teleoperator import MEDIAN_PAUSE, Teleoperator
from pav_core.plugins.franka.tasks import TASKS, TELEOP_TASKS
from pav_core.policies.registry import open_policy
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.seeds import TUNING
from pav_core.records.tasks import default_tasks, known_tasks

OPERATORS = 200


@pytest.fixture(scope="module")
def imagined_paths():
    """(200, 700, 3): many operators' fingertips in one scene, with the post midway between the cubes."""
    operator = Teleoperator("teleop_stack", np.random.default_rng(0))
    landmarks = np.tile([[POST_X, -0.2, 0.02], [POST_X, 0.2, 0.06]], (OPERATORS, 1, 1))
    states, aim = np.tile([*HOME, 0], (OPERATORS, 1)), np.zeros((OPERATORS, 2, 3))
    targets, _ = operator.plan(states, landmarks, operator.begin(landmarks), aim, 700)
    return fingertip_position(targets[..., :7])


def test_the_second_benchmark_is_frozen():
    """A change to any of these outdates its figures in the docs."""
    teleop, first = open_policy("builtin:teleop").info, open_policy("builtin").info
    assert teleop.fingerprint == "builtin-21cf084b162c5fab"
    assert (teleop.signals, teleop.context_dim) == (first.signals, first.context_dim)
    assert [task.max_steps for task in TELEOP_TASKS.values()] == [400, 200]
    assert (StackPastPost.tolerance, POST_X, MEDIAN_PAUSE) == (0.008, 0.52, 2.4)


def test_the_new_tasks_are_known_but_run_only_when_named():
    assert {*TELEOP_TASKS, "stack_cubes_disturbed"} <= set(known_tasks())
    assert default_tasks() == list(TASKS)


def test_a_folder_called_teleop_can_still_be_named():
    assert policy_folder("teleop") == policy_folder("Teleop") == TELEOP_POLICY
    assert policy_folder("./teleop") != TELEOP_POLICY
    assert policy_folder("") == SHIPPED_POLICY


def test_operators_pass_the_post_on_both_sides_and_all_arrive(imagined_paths):
    crossings = imagined_paths[np.arange(OPERATORS), (imagined_paths[..., 1] > 0.02).argmax(axis=1)]
    assert 0.35 < (crossings[:, 0] > POST_X).mean() < 0.65
    assert np.abs(crossings[:, 0] - POST_X).min() > 0.06
    assert (np.linalg.norm(imagined_paths - [POST_X, 0.2, 0.063], axis=-1).min(axis=1) < 0.008).all()


def test_operators_pause_and_differ_in_speed(imagined_paths):
    speeds = np.linalg.norm(np.diff(imagined_paths, axis=1), axis=-1) * CONTROL_RATE
    first_stops = [len(list(next(groupby(one < 1e-3))[1])) for one in speeds if one[0] < 1e-3]
    assert 0.7 < len(first_stops) / OPERATORS < 0.9
    assert np.median(first_stops) / CONTROL_RATE == pytest.approx(MEDIAN_PAUSE, rel=0.15)
    slow, fast = np.percentile(speeds[:, :100].max(axis=1), [10, 90])
    assert fast > 1.25 * slow


@pytest.mark.parametrize("task", TELEOP_TASKS)
def test_the_teleoperator_does_each_task_within_its_limit(task):
    env = FrankaEnv(task)

    def succeeds(seed):
        list(islice(teleoperate(env, task, seed), TELEOP_TASKS[task].max_steps))
        return env.verdict() and env.verdict()[0] == "success"

    assert any(map(succeeds, SEEDS[:4]))


def test_going_straight_hits_the_post():
    env = FrankaEnv("teleop_stack")
    env.displace(top_down_joints(np.array([POST_X, -0.16, 0.12])))
    for y in np.linspace(-0.16, 0, 60):
        env.drive(top_down_joints(np.array([POST_X, y, 0.12])), np.zeros(7), 1 / 60)
    assert env.verdict() == ("failure", "the hand collided")


def test_rebuild_fine_tunes_the_plans_and_keeps_the_prefix(tmp_path):
    assert main(["rebuild", "--teleop", "--out", str(tmp_path), "--demonstrations", "1", "--steps", "3"]) == 0
    before, after = (load_file(next(folder.iterdir())) for folder in (SHIPPED_POLICY, tmp_path / "policy"))
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert {"trunk", "draft", "expert"} <= changed
    assert not changed & {"cameras", "words", "state", "prefix"}


def test_short_horizons_stall_where_the_operator_paused_and_longer_ones_get_through():
    with Runner(Setup("builtin:teleop")) as runner:
        short, longer = runner.run(Job("teleop_press", f"fixed:{h}", TUNING[3]) for h in (5, 30))
    assert short.reason == "not done after 200 steps"
    assert min(fingertip_position(step.measured[:7])[2] for step in short.steps) > 0.4
    assert longer.outcome == "success"
