"""What one process holds in order to run simulated episodes: a policy, environments and selectors."""

import socket
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pav_core.envs.base import Environment, NativeEnvironment
from pav_core.envs.benchmarks import is_benchmark, open_benchmark, scene_id
from pav_core.envs.registry import open_env
from pav_core.execution.lockstep import run_episode
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch
from pav_core.horizon.base import Selector
from pav_core.horizon.registry import make_selector, open_verifier, parse_spec
from pav_core.horizon.rival import Rival
from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE, EpisodeInfo, EpisodeRecord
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
        self._envs: dict[str, Environment] = {}
        self._benchmark: dict[str, NativeEnvironment] = {}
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
        selector, policy = self._selector(job.selector, job.horizons), _Watched(self.policy_for(job.seed))
        env = self._benchmark_env(job.task) if is_benchmark(job.task) else self._env(job.task)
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
        )
        record = run_episode(
            env,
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
        selector = digest(job.horizons) if job.horizons else self.facts(job.selector).digest
        return f"{job.task}-{job.seed:07d}-{selector[:8]}"

    def close(self) -> None:
        self._close_benchmark()
        self._opened.close()

    def _env(self, task: str) -> Environment:
        if task not in self._envs:
            env = self.setup.open_env(task)
            self._opened.callback(getattr(env, "close", lambda: None))
            env.render()  # A machine that cannot render is told so once, not by every episode.
            self._envs[task] = env
        return self._envs[task]

    def _benchmark_env(self, task: str) -> NativeEnvironment:
        """Only the latest stays open: a benchmark has dozens of tasks, each with a renderer of its own."""
        if self.setup.latency:
            raise PavError(f"The simulator of {task} waits for the policy", "Leave out --latency")
        if task not in self._benchmark:
            self._close_benchmark()
            self._benchmark[task] = open_benchmark(task, self.policy.info)
        return self._benchmark[task]

    def _close_benchmark(self) -> None:
        if self._benchmark:
            self._benchmark.popitem()[1].close()

    def _selector(self, spec: str, horizons: tuple[int, ...] = ()) -> Selector:
        if (spec, horizons) not in self._selectors:
            selector = make_selector(spec, self.policy.info, self.setup.verifier, horizons=horizons)
            self._selectors[spec, horizons] = selector
            self._use_one_thread()
        return self._selectors[spec, horizons]

    def _find_facts(self, spec: str) -> SelectorFacts:
        policy, selector, parsed = self.policy.info, self._selector(spec), parse_spec(spec)
        timing = self.setup.latency, self.setup.prefetch.model_dump()
        identity = policy.fingerprint or policy.name, policy.action_space, parsed.name, timing
        if isinstance(selector, Rival):
            return SelectorFacts(digest(identity, selector.settings.model_dump()))
        verifier, operating_point = open_verifier(parsed, policy, self.setup.verifier)
        card = verifier.card
        seen = {
            task: {*card.trained_on.get(task, ()), *card.tuned_on.get(task, ())}
            for task in card.trained_on | card.tuned_on
        }
        return SelectorFacts(digest(identity, card.weights_sha256, card.settings, operating_point), seen)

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
