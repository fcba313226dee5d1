"""The episode loop against a simulator that waits for it."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pav_core.arm.episode import Episode
from pav_core.arm.motion.safety import Safety
from pav_core.control.direct import DirectEpisode
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch, reply_ticks
from pav_core.control.selectors.base import Selector
from pav_core.evaluation.branch import Branch
from pav_core.evaluation.envs.base import BrokenEnvironment, Environment, NativeEnvironment
from pav_core.policies.base import Policy
from pav_core.records.episode import Decision, EpisodeInfo, EpisodeRecord, ExecutedStep
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation


def run_episode(
    env: Environment | NativeEnvironment,
    policy: Policy,
    selector: Selector,
    info: EpisodeInfo,
    *,
    contexts: bool = False,
    images: bool = False,
    on_tick: Callable[[EpisodeRecord], None] | None = None,
    latency: float = 0.0,
    prefetch: Prefetch = SYNCHRONOUS,
    branch: Branch | None = None,
) -> EpisodeRecord:
    """Run from the scene of `info.seed`. A fault gives an aborted record with the fault as its reason.

    `contexts` and `images` say what to keep of each boundary; with neither, none is kept. `latency` is
    the simulated time in s that each reply takes.
    """
    env.reset(info.seed)
    episode: NativeEpisode | _ArmEpisode
    if not isinstance(env, NativeEnvironment):
        episode = _ArmEpisode(info, policy, selector, env, prefetch)
    elif prefetch.lead:
        raise PavError("A benchmark's simulator waits for the policy", "Leave prefetch off")
    else:
        episode = NativeEpisode(info, policy, selector, env)
    record, branch = EpisodeRecord(info), branch or Branch()
    decision: Decision | None = None
    keeps_boundaries, ticks, replied_at = contexts or images, 0, 0
    look = partial(episode.boundary, context_wanted=contexts, images_wanted=images)
    earlier: deque[Observation] = deque(maxlen=policy.info.history)

    def observe() -> Observation:
        return replace(episode.observe(), earlier=tuple(earlier)) if earlier else episode.observe()

    def tick() -> None:
        nonlocal ticks
        ticks += 1
        if earlier.maxlen:
            earlier.append(episode.observe())
        if executed := episode.act():
            record.steps.append(executed)
        if on_tick:
            on_tick(record)

    try:
        while (verdict := env.verdict()) is None and not episode.out_of_steps:
            if not decision and episode.wants_check:
                record.checks.append(episode.heed(episode.check(observe(), episode.step)))
            if not decision and episode.wants_query:
                seen = observe() if keeps_boundaries else None
                decision = branch.decide(episode, seen or observe)
                replied_at = ticks + reply_ticks(latency, info.control_rate)
                record.decisions.append(decision)
                if seen:
                    record.boundaries[episode.step] = look(seen, decision.context)
            elif keeps_boundaries and episode.at_boundary:
                record.boundaries[episode.step] = look(observe())
            if decision and episode.needs_query:
                while ticks < replied_at:
                    tick()
                episode.begin(decision)
                decision = None
                if episode.wants_query:
                    continue
            tick()
        record.outcome, record.reason = verdict or ("failure", f"not done after {info.max_steps} steps")
        if keeps_boundaries:
            record.boundaries[episode.step] = look(observe())
    except BrokenEnvironment:
        raise
    except PavError as error:
        record.outcome, record.reason = "aborted", str(error)
    return record


class NativeEpisode(DirectEpisode):
    def __init__(self, info: EpisodeInfo, policy: Policy, selector: Selector, env: NativeEnvironment) -> None:
        super().__init__(info, policy, selector, env.action_size)
        self._env = env

    def observe(self) -> Observation:
        return self._env.observe(self.info.instruction)

    def act(self) -> ExecutedStep | None:
        """Execute the next action. Without one nothing happens: a benchmark waits for the policy."""
        if not self._prefix:
            return None
        executed = self.take(self._env.state())
        self._env.act(executed.target)
        return executed


class _ArmEpisode(Episode):
    def __init__(
        self, info: EpisodeInfo, policy: Policy, selector: Selector, env: Environment, prefetch: Prefetch
    ) -> None:
        super().__init__(info, policy, selector, Safety(env.robot), env.state(), prefetch)
        self._env = env

    def observe(self) -> Observation:
        return Observation(self._env.render(), self._env.state(), self.info.instruction)

    def act(self) -> ExecutedStep | None:
        """Advance by a tick, in which the arm executes an action or holds."""
        command = self.tick(self._env.state())
        self._env.follow(command.trajectory, command.gripper)
        return command.executed
