"""What one process holds in order to run simulated episodes: a policy, environments and selectors."""

import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pav_core.envs.base import Environment, NativeEnvironment
from pav_core.envs.benchmarks import is_benchmark, open_benchmark, scene_id
from pav_core.envs.registry import open_env
from pav_core.execution.branch import Branch
from pav_core.execution.direct import check_chunk
from pav_core.execution.lockstep import run_episode
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch
from pav_core.horizon.base import Selector
from pav_core.horizon.registry import describe_selector, make_selector, parse_spec
from pav_core.policies.base import Policy
from pav_core.policies.contexts import source_for, with_context
from pav_core.policies.python_callable import NATIVE, PythonPolicy
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.files import digest
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal
from pav_core.records.tasks import Task, find_task


@dataclass(frozen=True)
class Setup:
    """What every worker opens. Functions must be importable by name, to reach another process."""

    policy: str | tuple[str, ...] | Callable[[], Policy] = "builtin"
    """Several specs name servers of one policy, which then take turns."""
    verifier: Path | None = None
    """For `pav` specs that name none."""
    profile: str | None = None
    open_env: Callable[[str], Environment] = open_env
    latency: float = 0.0
    """s of simulated time that each of the policy's replies takes."""
    prefetch: Prefetch = SYNCHRONOUS
    tasks: tuple[str, ...] = ()
    """Those of the run. A `python:` policy is tried on the first, to learn its sizes before any episode."""
    env_args: Mapping[str, Any] = field(default_factory=dict)
    """For `gymnasium.make`."""
    baseline: int | None = None
    """The horizon that the user runs today."""
    stride: int | None = None
    """Control steps in a block, for selectors that bring none of their own."""


@dataclass(frozen=True)
class Job:
    """One episode. `seed` fixes the scene, the policy's noise and the selector's draws."""

    task: str
    selector: str
    seed: int
    contexts: bool = False
    images: bool = False
    """This and `contexts` say what the record keeps of each block boundary."""
    horizons: tuple[int, ...] = ()
    """For `shuffled` to draw from."""
    script: tuple[int, ...] = ()
    reseed: tuple[int, int] | None = None
    """This and `script` are a `Branch`'s. Successive jobs of one scene share their scripted queries."""


@dataclass(frozen=True)
class SelectorFacts:
    digest: str
    """Equal for specs that stand for the same policy, settings, weights and timing."""
    seen: Mapping[str, set[str]] = field(default_factory=dict)
    """By task, the initial states that its verifier was trained or tuned on."""


_OpenTask = tuple[Environment | NativeEnvironment, tuple[str, ...]]
"""A simulator, and the cameras in it that the policy looks at."""


def check_shared(path: Path) -> None:
    """In a worker, for a path that the command itself has seen."""
    if not path.exists():
        raise PavError(
            f"{path} is missing on {socket.gethostname()}", "Use a folder that every worker's machine shares"
        )


class Worker:
    """Opens each part when it is first needed, and keeps it until `close`."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._envs: dict[str, _OpenTask] = {}
        self._first_look: Observation | None = None
        self._scene: tuple[str, int] | None = None
        self._replies: dict[object, Decision] = {}
        self._selectors: dict[tuple[str, tuple[int, ...]], Selector] = {}
        self._facts: dict[str, SelectorFacts] = {}
        self._opened = ExitStack()

    @cached_property
    def policies(self) -> list[Policy]:
        """One policy, opened once for each of its servers."""
        source = self.setup.policy
        if callable(source):
            policies = [self._opened.enter_context(closing(source()))]
        else:
            from pav_core.policies.registry import open_policy

            specs = [source] if isinstance(source, str) else source
            policies = [
                self._opened.enter_context(closing(open_policy(spec, self.setup.profile))) for spec in specs
            ]
        first = policies[0].info
        for other in policies[1:]:
            if replace(other.info, name=first.name) != first:
                raise PavError(
                    f"{first.name} and {other.info.name} are not the same policy",
                    "Serve the same weights and profile at every address",
                )
        self._use_one_thread()
        if isinstance(policy := policies[0], PythonPolicy):
            if len(policies) > 1:
                raise PavError(f"{first.name} is given twice", "Give it once, and use --workers")
            if all(map(is_benchmark, self.setup.tasks)):
                policy.info = replace(policy.info, action_space=NATIVE)
            if self.setup.tasks:
                self._open_with(policy, self.setup.tasks[0])
        return policies

    @property
    def policy(self) -> Policy:
        return self.policies[0]

    def policy_for(self, turn: int) -> Policy:
        return self.policies[turn % len(self.policies)]

    def facts(self, spec: str) -> SelectorFacts:
        """Refuses a selector that does not fit the policy."""
        if spec not in self._facts:
            self._facts[spec] = self._find_facts(spec)
        return self._facts[spec]

    def run(self, job: Job) -> EpisodeRecord:
        """A bad chunk aborts the episode. A policy that fails to answer raises, since that is no result."""
        env, cameras = self._open(job.task)
        selector, policy = self._selector(job.selector, job.horizons), _Watched(self.policy_for(job.seed))
        if isinstance(env, NativeEnvironment):
            task = Task(job.task, env.instruction(job.seed), env.max_steps)
            robot, control_rate = env.robot_name, env.control_rate
        else:
            task, robot, control_rate = find_task(job.task), env.robot.name, CONTROL_RATE
        info = EpisodeInfo(
            episode_id=self.episode_id(job),
            task=task.name,
            instruction=task.instruction,
            selector=job.selector,
            max_steps=task.max_steps,
            seed=job.seed,
            initial_state_id=scene_id(job.task, job.seed),
            policy_fingerprint=policy.info.fingerprint,
            action_space=policy.info.action_space,
            robot=robot,
            control_rate=control_rate,
            stride=selector.stride,
            speed_scale=None if isinstance(env, NativeEnvironment) else 1.0,
            prefetch=self.setup.prefetch.lead,
            latency=self.setup.latency,
            baseline=getattr(selector, "baseline", self.setup.baseline) or 0,
            context_source=source_for(policy.info, selector.needs, cameras),
        )
        if self._scene != (job.task, job.seed):
            self._scene, self._replies = (job.task, job.seed), {}
        record = run_episode(
            env,
            policy,
            selector,
            info,
            contexts=job.contexts,
            images=job.images,
            latency=self.setup.latency,
            prefetch=self.setup.prefetch,
            branch=Branch(job.script, job.reseed, self._replies),
        )
        if policy.fault:
            raise policy.fault
        return record

    def episode_id(self, job: Job) -> str:
        selector = digest(job.horizons) if job.horizons else self.facts(job.selector).digest
        if job.script or job.reseed:
            selector = digest(selector, job.script, job.reseed)
        return f"{job.task}-{job.seed:07d}-{selector[:8]}"

    def close(self) -> None:
        for task in list(self._envs):
            self._close_env(task)
        self._opened.close()

    def _open(self, task: str) -> _OpenTask:
        if task not in self._envs:
            self._open_with(self.policy, task)
        return self._envs[task]

    def _open_with(self, policy: Policy, task: str) -> None:
        if task in self._envs:
            return
        for other, (env, _) in list(self._envs.items()):
            if getattr(env, "is_large", False):
                self._close_env(other)
        if not is_benchmark(task):
            env = self.setup.open_env(task)
        elif self.setup.latency:
            raise PavError(f"The simulator of {task} waits for the policy", "Leave out --latency")
        else:
            env = open_benchmark(task, policy.info, self.setup.env_args)
        with ExitStack() as unless_it_works:
            unless_it_works.callback(getattr(env, "close", lambda: None))
            self._envs[task] = env, self._look_once(policy, task, env)
            unless_it_works.pop_all()

    def _look_once(self, policy: Policy, task: str, env: Environment | NativeEnvironment) -> tuple[str, ...]:
        """Meet now what would fail in every episode. Returns the cameras that the policy will see."""
        if isinstance(policy, PythonPolicy):
            env.reset(0)
            if isinstance(env, NativeEnvironment):
                observation = env.observe(env.instruction(0))
                check_chunk(policy.try_out(observation).actions, env.action_size)
            else:
                observation = Observation(env.render(), env.state(), find_task(task).instruction)
                check_chunk(policy.try_out(observation).actions, len(observation.state))
            self._first_look = observation
        if getattr(env, "is_large", False):
            return policy.info.cameras
        pictures = env.render()
        return tuple(camera for camera in policy.info.cameras if camera in pictures)

    def _close_env(self, task: str) -> None:
        getattr(self._envs.pop(task)[0], "close", lambda: None)()

    def _selector(self, spec: str, horizons: tuple[int, ...] = ()) -> Selector:
        if (spec, horizons) not in self._selectors:
            setup, info = self.setup, self.policy.info
            selector = make_selector(
                spec, info, setup.verifier, horizons=horizons, baseline=setup.baseline, stride=setup.stride
            )
            self._use_one_thread()
            if seen := self._first_look:  # Sizes that a verifier cannot take show only in a real reply.
                policy = with_context(self.policy, source_for(info, selector.needs))
                selector.reset(np.random.default_rng(0))
                selector.select(policy.propose(seen, seed=0, needs=selector.needs), seen.state)
            self._selectors[spec, horizons] = selector
        return self._selectors[spec, horizons]

    def _find_facts(self, spec: str) -> SelectorFacts:
        policy, setup = self.policy.info, self.setup
        timing = setup.latency, setup.prefetch.model_dump()
        identity = policy.fingerprint or policy.name, policy.action_space, parse_spec(spec).name, timing
        own, seen = describe_selector(self._selector(spec))
        return SelectorFacts(digest(identity, *own, *sorted(setup.env_args.items())), seen)

    def _use_one_thread(self) -> None:
        """Sums round differently with more threads, and a last bit can change an episode."""
        if (torch := sys.modules.get("torch")) and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            self._opened.callback(torch.set_num_threads, threads)


class _Watched(Policy):
    """Remembers a failure to answer, which the episode loop would turn into a mere reason."""

    def __init__(self, policy: Policy) -> None:
        self.info = policy.info
        self.fault: PavError | None = None
        self._policy = policy

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        try:
            return self._policy.propose(observation, seed=seed, needs=needs)
        except PavError as error:
            self.fault = None if isinstance(error, UnsafeMotion) else error
            raise

    def encode(self, observation: Observation) -> Floats:
        try:
            return self._policy.encode(observation)
        except PavError as error:
            self.fault = error
            raise
