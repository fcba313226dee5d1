"""Other people's tasks by name: `SUITE/TASK` of LIBERO and RoboTwin, and Gymnasium's `gym:ID`."""

from collections.abc import Iterable, Mapping
from typing import Any

from pav_core.evaluation.envs import gym
from pav_core.evaluation.envs.base import NativeEnvironment
from pav_core.plugins import libero, robotwin
from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.settings import nearest
from pav_core.records.tasks import find_task

SUITES = (*libero.STEP_LIMITS, *robotwin.TASK_CONFIGS)


def is_benchmark(task: str) -> bool:
    return task.startswith(("libero", "robotwin", gym.PREFIX))


def task_names(names: Iterable[str]) -> list[str]:
    """Each task once, with a suite standing for all of its tasks. An unknown name is refused."""
    return list(dict.fromkeys(task for name in names for task in _expand(name)))


def scene_id(task: str, seed: int) -> str:
    """Equal for seeds that give the same initial state."""
    return str(seed % libero.INITIAL_STATES if task.startswith("libero") else seed)


def open_benchmark(
    task: str, policy: PolicyInfo, arguments: Mapping[str, Any] | None = None
) -> NativeEnvironment:
    """`arguments` are for `gymnasium.make`."""
    if task.startswith(gym.PREFIX):
        if not policy.is_native:
            raise PavError(
                f"Policy {policy.name} gives a Franka's {policy.action_space}, which {task} cannot execute",
                "Use --policy python:FILE:NAME, or a server whose profile has `action_space: native`",
            )
        return gym.GymEnv(task, arguments)
    suite, _, name = task.partition("/")
    is_libero = suite in libero.STEP_LIMITS
    if not policy.is_native:
        raise PavError(
            f"Policy {policy.name} gives a Franka's {policy.action_space}, which {suite} cannot execute",
            f"Use a policy for that benchmark, with --profile {'libero' if is_libero else 'robotwin'}",
        )
    return libero.LiberoEnv(suite, int(name)) if is_libero else robotwin.RoboTwinEnv(suite, name)


def _expand(name: str) -> list[str]:
    kind, colon, gym_id = name.strip().partition(":")
    if kind.lower() + colon == gym.PREFIX:
        return [gym.PREFIX + gym_id.strip()]
    if not is_benchmark(name):
        return [find_task(name).name]
    suite, _, task = name.partition("/")
    if suite not in SUITES:
        raise PavError(f"Unknown suite {suite!r}", f"Choose from {', '.join(SUITES)}")
    is_libero = suite in libero.STEP_LIMITS
    tasks = [str(index) for index in range(libero.TASKS_PER_SUITE)] if is_libero else robotwin.step_limits()
    if task and task not in tasks:
        hint = f"0 to {len(tasks) - 1}" if is_libero else f"a task such as {nearest(task, tasks)}"
        raise PavError(f"{suite} has no task {task!r}", f"Write {suite}/ and {hint}")
    return [f"{suite}/{one}" for one in ([task] if task else tasks)]
