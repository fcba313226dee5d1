import gymnasium
import numpy as np
import pytest

from examples.pusht.policy import act, act_with_context
from examples.pusht.task import NEAR_ANGLE, NEAR_DISTANCE, PushT


def first_success(task):
    """Its seed, and each step's action, observation and `info`."""
    for seed in range(20):
        observation, _ = task.reset(seed=seed)
        steps = []
        while len(steps) < 300:
            for action in act(observation, seed=len(steps))[:4]:
                observation, _, success, _, info = task.step(action)
                steps.append((action, observation, info))
                if success:
                    return seed, steps
    pytest.fail("The policy never succeeds")


def test_the_faster_task_moves_and_succeeds_as_the_original_does():
    seed, steps = first_success(PushT())
    original = gymnasium.make("gym_pusht/PushT-v0")
    before, _ = original.reset(seed=seed)
    for action, observation, info in steps:
        expected, _, _, _, expected_info = original.step(action)
        assert observation.tolist() == [*expected, *(expected - before)[:2]]
        assert info["is_success"] == expected_info["is_success"]
        before = expected


def test_no_block_succeeds_at_the_edge_of_where_coverage_is_computed():
    task, random = PushT(), np.random.default_rng(0)
    task.reset(seed=0)
    for index in range(300):
        distance, turn = random.uniform(0, 1), random.uniform(-1, 1)
        distance, turn = (1, turn) if index % 2 else (distance, np.sign(turn))
        heading = random.uniform(0, 2 * np.pi)
        task.block.angle = task.goal_pose[2] + turn * NEAR_ANGLE
        offset = distance * NEAR_DISTANCE * np.array([np.cos(heading), np.sin(heading)])
        task.block.position = tuple(task.goal_pose[:2] + offset)
        assert task._get_coverage() < task.success_threshold


def test_the_seed_decides_the_actions_and_not_the_context():
    observation, _ = PushT().reset(seed=0)
    first, second = act_with_context(observation, seed=1), act_with_context(observation, seed=2)
    assert first["actions"].shape == (32, 2)
    assert first["actions"] == pytest.approx(act(observation, seed=1), abs=0)
    assert not np.allclose(first["actions"], second["actions"])
    assert np.array_equal(first["context"], second["context"])
