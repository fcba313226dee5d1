"""Replays a success of each task in Meta-World's own environment. A program: it needs another MuJoCo."""

import numpy as np

from examples.metaworld.policy import TaskPolicy
from examples.metaworld.task import STEP_LIMIT, TASKS, MetaWorld, original_task
from examples.pauses import task as pauses
from examples.pauses.policy import PausingPolicy


def episode(task, policy, seed):
    """The first observation, and each step's action, observation and success."""
    first, _ = task.reset(seed=seed)
    observation, steps = first, []
    while len(steps) < STEP_LIMIT:
        for action in policy(observation, seed=len(steps))[:8]:
            observation, _, success, _, _ = task.step(action)
            steps.append((action, observation, success))
            if success:
                return first, steps
    return first, steps


if __name__ == "__main__":
    cases = [(name, MetaWorld, TaskPolicy) for name in TASKS.values()]
    cases += [(name, pauses.CarryTask, PausingPolicy) for name in pauses.TASKS.values()]
    for name, task_type, policy_type in cases:
        ours, original, policy = task_type(name), original_task(name), policy_type(name)
        episode(ours, policy, seed=100)  # The original starts fresh, so nothing of this one may be left over.
        first, steps = next(run for seed in range(20) if (run := episode(ours, policy, seed))[1][-1][2])
        original._freeze_rand_vec, original._last_rand_vec = True, ours.original._last_rand_vec
        np.testing.assert_allclose(first, original.reset()[0], rtol=0, atol=1e-12)
        for action, observation, success in steps:
            expected, _, _, _, info = original.step(action)
            np.testing.assert_allclose(observation, expected, rtol=0, atol=1e-12)
            assert success == info["success"]
        print(name)
