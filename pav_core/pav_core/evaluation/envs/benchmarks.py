"""Other people's tasks by name: Gymnasium's `gym:ID`, and `SUITE/TASK` of a plug-in such as LIBERO."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pav_core.evaluation.envs import gym
from pav_core.evaluation.envs.base import NativeEnvironment
from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.plugins import plugins
from pav_core.records.settings import nearest
from pav_core.records.tasks import find_task


@dataclass(frozen=True)
class Benchmark:
    """What an entry point of `pav.benchmarks` gives. The names of its suites start with the entry point's."""

    suites: Sequence[str]
    tasks: Callable[[], Sequence[str]]
    """The names of those in each suite."""
    open_env: Callable[[str, str], NativeEnvironment]
    """From the suite and the task."""
    profile: str
    """The one that its policies need."""
    initial_states: int | None = None
    """Of each task, if they are a stored list. A seed then takes the one at its remainder."""


def suites() -> list[str]:
    return [suite for point in plugins("benchmarks").values() for suite in point.load().suites]


def is_benchmark(task: str) -> bool:
    return task.startswith((gym.PREFIX, *plugins("benchmarks")))


def task_names(names: Iterable[str]) -> list[str]:
    """Each task once, with a suite standing for all of its tasks. An unknown name is refused."""
    return list(dict.fromkeys(task for name in names for task in _expand(name)))


def scene_id(task: str, seed: int) -> str:
    """Equal for seeds that give the same initial state."""
    benchmark = _benchmark_of(task)
    return str(seed % benchmark.initial_states if benchmark and benchmark.initial_states else seed)


def open_benchmark(
    task: str, policy: PolicyInfo, arguments: Mapping[str, Any] | None = None
) -> NativeEnvironment:
    """`arguments` are for `gymnasium.make`."""
    benchmark = _benchmark_of(task)
    suite, _, name = task.partition("/")
    if not policy.is_native:
        raise PavError(
            f"Policy {policy.name} gives an arm's {policy.action_space}, which {suite} cannot execute",
            f"Use a policy for that benchmark, with --profile {benchmark.profile}"
            if benchmark
            else "Use --policy python:FILE:NAME, or a server whose profile has `action_space: native`",
        )
    return benchmark.open_env(suite, name) if benchmark else gym.GymEnv(task, arguments)


def _benchmark_of(task: str) -> Benchmark | None:
    return next(
        (point.load() for name, point in plugins("benchmarks").items() if task.startswith(name)), None
    )


def _expand(name: str) -> list[str]:
    kind, colon, gym_id = name.strip().partition(":")
    if kind.lower() + colon == gym.PREFIX:
        return [gym.PREFIX + gym_id.strip()]
    if not (benchmark := _benchmark_of(name)):
        return [find_task(name).name]
    suite, _, task = name.partition("/")
    if suite not in benchmark.suites:
        raise PavError(f"Unknown suite {suite!r}", f"Choose from {', '.join(suites())}")
    tasks = benchmark.tasks()
    if task and task not in tasks:
        hint = f"0 to {tasks[-1]}" if tasks[-1].isdecimal() else f"a task such as {nearest(task, tasks)}"
        raise PavError(f"{suite} has no task {task!r}", f"Write {suite}/ and {hint}")
    return [f"{suite}/{one}" for one in ([task] if task else tasks)]


SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10", "robotwin", "robotwin_randomized")
