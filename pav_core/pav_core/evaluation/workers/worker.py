"""What one process holds in order to run simulated episodes: a policy, environments and selectors."""

import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pav_core.control.choosing import for_comparison
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import describe_selector, make_selector, parse_spec
from pav_core.evaluation.envs.base import Environment
from pav_core.evaluation.envs.benchmarks import is_benchmark
from pav_core.evaluation.envs.registry import open_env
from pav_core.evaluation.lockstep import run_episode
from pav_core.evaluation.workers.simulators import Simulator, Simulators
from pav_core.policies.base import Policy
from pav_core.policies.python_callable import NATIVE, PythonPolicy
from pav_core.records.arrays import Floats
from pav_core.records.episode import Assignment, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.files import digest
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal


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
    verifier: Path | None = None
    baseline: int | None = None
    """These two replace the `Setup`'s."""
    assignment: Assignment | None = None
    """The draw of `learn` that the episode carries out."""


@dataclass(frozen=True)
class SelectorFacts:
    digest: str
    """Equal for specs that stand for the same policy, settings, weights and timing."""
    seen: Mapping[str, set[str]] = field(default_factory=dict)
    """By task, the initial states that its verifier was trained or tuned on."""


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
        self._simulators = Simulators(setup.open_env, setup.env_args)
        self._latest: Simulator | None = None
        self._selectors: dict[object, Selector] = {}
        self._facts: dict[object, SelectorFacts] = {}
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
                self._opened.enter_context(
                    closing(open_policy(spec, self.setup.profile, tasks=self.setup.tasks))
                )
                for spec in specs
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
                self._simulator(self.setup.tasks[0], policy)
        return policies

    @property
    def policy(self) -> Policy:
        return self.policies[0]

    def policy_for(self, turn: int) -> Policy:
        return self.policies[turn % len(self.policies)]

    def facts(self, spec: str) -> SelectorFacts:
        """Refuses a selector that does not fit the policy."""
        return self._describe_selector(Job("", spec, 0))

    def describe(self, job: Job) -> EpisodeInfo:
        """What the job's episode would be recorded with. Refuses a selector that does not fit the policy."""
        return self._prepare(job)[2]

    def run(self, job: Job) -> EpisodeRecord:
        """A bad chunk aborts the episode. A policy that fails to answer raises, since that is no result."""
        simulator, selector, info = self._prepare(job)
        policy = _Watched(self.policy_for(job.seed))
        record = run_episode(
            simulator.env,
            policy,
            selector,
            info,
            contexts=job.contexts,
            images=job.images,
            latency=self.setup.latency,
            prefetch=self.setup.prefetch,
        )
        if policy.fault:
            raise policy.fault
        return record

    def episode_id(self, job: Job) -> str:
        own = digest(job.horizons) if job.horizons else self._describe_selector(job).digest
        return f"{job.task}-{job.seed:07d}-{own[:8]}"

    def close(self) -> None:
        self._simulators.close()
        self._opened.close()

    def _simulator(self, task: str, policy: Policy) -> Simulator:
        if self.setup.latency and is_benchmark(task):
            raise PavError(f"The simulator of {task} waits for the policy", "Leave out --latency")
        self._latest = self._simulators.get(task, policy)
        return self._latest

    def _prepare(self, job: Job) -> tuple[Simulator, Selector, EpisodeInfo]:
        simulator, selector = self._simulator(job.task, self.policy), self._selector(job)
        info = replace(
            simulator.describe(self.policy, selector, job.seed),
            episode_id=self.episode_id(job),
            selector=job.selector,
            prefetch=self.setup.prefetch.lead,
            joining=self.setup.prefetch.joining,
            latency=self.setup.latency,
            baseline=getattr(selector, "baseline", self.setup.baseline) or 0,
            assignment=job.assignment,
        )
        return simulator, *selector.assign(info)

    def _selector(self, job: Job) -> Selector:
        if (key := _selector_key(job)) not in self._selectors:
            selector = make_selector(
                for_comparison(job.selector),
                self.policy.info,
                job.verifier or self.setup.verifier,
                horizons=job.horizons,
                baseline=job.baseline or self.setup.baseline,
                stride=self.setup.stride,
            )
            self._use_one_thread()
            if self._latest and not job.verifier:  # One that a job names may serve only the job's task.
                self._latest.try_selector(self.policy, selector, job.selector)
            self._selectors[key] = selector
        return self._selectors[key]

    def _describe_selector(self, job: Job) -> SelectorFacts:
        if (key := _selector_key(job)) not in self._facts:
            policy, setup = self.policy.info, self.setup
            # Later settings count only when they are changed, so that stored episodes keep their ids.
            prefetch = setup.prefetch.model_dump(include={"lead", "fresh_look_horizon"})
            timing = setup.latency, prefetch | setup.prefetch.model_dump(exclude_defaults=True)
            kind = parse_spec(job.selector).name
            identity = policy.fingerprint or policy.name, policy.action_space, kind, timing
            own, seen = describe_selector(self._selector(job))
            self._facts[key] = SelectorFacts(digest(identity, *own, *sorted(setup.env_args.items())), seen)
        return self._facts[key]

    def _use_one_thread(self) -> None:
        """Sums round differently with more threads, and a last bit can change an episode."""
        if (torch := sys.modules.get("torch")) and (threads := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            self._opened.callback(torch.set_num_threads, threads)


def _selector_key(job: Job) -> object:
    return job.selector, job.horizons, job.verifier, job.baseline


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
