"""A worker's open simulators. Each is tried once when it opens, so that a mismatch ends the run early."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from pav_core.control.actuator import ActionQueue, check_chunk
from pav_core.control.asking import Asker
from pav_core.control.loop import EpisodeLoop
from pav_core.control.selectors.base import Selector
from pav_core.evaluation.envs.base import Environment, NativeEnvironment
from pav_core.evaluation.envs.benchmarks import is_benchmark, open_benchmark, scene_id
from pav_core.policies.base import Policy
from pav_core.policies.contexts import source_for
from pav_core.policies.python_callable import PythonPolicy
from pav_core.records.episode import CONTROL_RATE, EpisodeInfo
from pav_core.records.observation import Observation
from pav_core.records.tasks import find_task


@dataclass(frozen=True)
class Simulator:
    task: str
    env: Environment | NativeEnvironment
    cameras: tuple[str, ...]
    """Those of the policy's that it has."""
    first_look: Observation | None = None
    """For a policy that does not declare its sizes."""

    def describe(self, policy: Policy, selector: Selector, seed: int) -> EpisodeInfo:
        """An episode of it, as far as these decide it."""
        env = self.env
        if isinstance(env, NativeEnvironment):
            instruction, max_steps = env.instruction(seed), env.max_steps
            robot, control_rate, speed_scale = env.robot_name, env.control_rate, None
        else:
            instruction, max_steps = (task := find_task(self.task)).instruction, task.max_steps
            robot, control_rate, speed_scale = env.robot.name, CONTROL_RATE, 1.0
        return EpisodeInfo(
            episode_id="",
            task=self.task,
            instruction=instruction,
            selector="",
            max_steps=max_steps,
            seed=seed,
            initial_state_id=scene_id(self.task, seed),
            policy_fingerprint=policy.info.fingerprint,
            action_space=policy.info.action_space,
            robot=robot,
            control_rate=control_rate,
            stride=selector.stride,
            speed_scale=speed_scale,
            context_source=source_for(policy.info, selector.needs, self.cameras),
        )

    def try_selector(self, policy: Policy, selector: Selector, spec: str) -> None:
        """Make one decision: only a real reply shows that a verifier was made for other sizes."""
        if self.first_look:
            info = replace(self.describe(policy, selector, 0), selector=spec)
            loop = EpisodeLoop(info, selector, ActionQueue(_action_size(self.env)))
            Asker(loop, policy).query(0, self.first_look)


class Simulators:
    def __init__(self, open_env: Callable[[str], Environment], env_args: Mapping[str, Any]) -> None:
        self._open_env = open_env
        self._env_args = env_args
        self._open: dict[str, Simulator] = {}

    def get(self, task: str, policy: Policy) -> Simulator:
        if task not in self._open:
            for other in [one for one in self._open.values() if _is_large(one.env)]:
                _close(self._open.pop(other.task).env)
            env = (
                open_benchmark(task, policy.info, {**policy.environment_defaults(task), **self._env_args})
                if is_benchmark(task)
                else self._open_env(task)
            )
            with ExitStack() as unless_it_works:
                unless_it_works.callback(_close, env)
                self._open[task] = _look_once(task, env, policy)
                unless_it_works.pop_all()
        return self._open[task]

    def close(self) -> None:
        while self._open:
            _close(self._open.popitem()[1].env)


def _look_once(task: str, env: Environment | NativeEnvironment, policy: Policy) -> Simulator:
    if isinstance(policy, PythonPolicy):
        env.reset(0)
        if isinstance(env, NativeEnvironment):
            seen = env.observe(env.instruction(0))
        else:
            seen = Observation(env.render(), env.state(), find_task(task).instruction, arm=env.robot)
        check_chunk(policy.try_out(seen).actions, _action_size(env))
        return Simulator(task, env, tuple(seen.images), deepcopy(seen))
    if _is_large(env):
        return Simulator(task, env, policy.info.cameras)
    pictures = env.render()  # A machine that cannot render is told so once, not by every episode.
    return Simulator(task, env, tuple(camera for camera in policy.info.cameras if camera in pictures))


def _action_size(env: Environment | NativeEnvironment) -> int:
    return env.action_size if isinstance(env, NativeEnvironment) else len(env.state())


def _is_large(env: Environment | NativeEnvironment) -> bool:
    return isinstance(env, NativeEnvironment) and env.is_large


def _close(env: Environment | NativeEnvironment) -> None:
    getattr(env, "close", lambda: None)()
