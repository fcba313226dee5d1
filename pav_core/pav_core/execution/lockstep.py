"""The episode loop against a simulator that waits for it."""

from collections import deque
from collections.abc import Callable
from time import perf_counter

import numpy as np

from pav_core.envs.base import Environment, NativeEnvironment
from pav_core.execution.arm_episode import Episode
from pav_core.execution.loop import EpisodeLoop
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch, reply_ticks
from pav_core.horizon.base import Selector
from pav_core.motion.safety import Safety
from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import Boundary, Decision, EpisodeInfo, EpisodeRecord, ExecutedStep
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.limits import MAX_CHUNK_LENGTH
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
) -> EpisodeRecord:
    """Run from the scene of `info.seed`. A fault gives an aborted record with the fault as its reason.

    `contexts` and `images` say what to keep of each boundary; with neither, none is kept. `latency` is
    the simulated time in s that each reply takes.
    """
    env.reset(info.seed)
    episode, advance = _start(env, policy, selector, info, prefetch)
    record = EpisodeRecord(info)
    decision: Decision | None = None
    ticks = replied_at = 0

    def observe() -> Observation:
        return Observation(env.render(), env.state(), info.instruction)

    def keep(observation: Observation, context: Floats | None = None) -> None:
        if contexts and context is None:
            context = policy.encode(observation)
        record.boundaries[episode.step] = Boundary(
            episode.step, observation.state, observation.images if images else None, context
        )

    def tick() -> None:
        nonlocal ticks
        ticks += 1
        if executed := advance():
            record.steps.append(executed)
        if on_tick:
            on_tick(record)

    try:
        while (verdict := env.verdict()) is None and not episode.out_of_steps:
            if episode.wants_query and not decision:
                observation = observe()
                decision = episode.query(observation, perf_counter)
                replied_at = ticks + reply_ticks(latency, info.control_rate)
                record.decisions.append(decision)
                if contexts or images:
                    keep(observation, decision.context)
            elif (contexts or images) and episode.at_boundary:
                keep(observe())
            if decision and episode.needs_query:
                while ticks < replied_at:
                    tick()
                episode.begin(decision)
                decision = None
                if episode.wants_query:
                    continue
            tick()
        record.outcome, record.reason = verdict or ("failure", f"not done after {info.max_steps} steps")
        if contexts or images:
            keep(observe())
    except PavError as error:
        record.outcome, record.reason = "aborted", str(error)
    return record


def _start(
    env: Environment | NativeEnvironment,
    policy: Policy,
    selector: Selector,
    info: EpisodeInfo,
    prefetch: Prefetch,
) -> tuple[EpisodeLoop, Callable[[], ExecutedStep | None]]:
    """The loop for this kind of environment, and the function that advances both by a tick."""
    if isinstance(env, NativeEnvironment):
        if prefetch.lead:
            raise PavError("A benchmark's simulator waits for the policy", "Leave prefetch off")
        native = NativeEpisode(info, policy, selector, env)
        return native, native.act
    episode = Episode(info, policy, selector, Safety(env.robot), env.state(), prefetch)

    def advance() -> ExecutedStep | None:
        command = episode.tick(env.state())
        env.follow(command.trajectory, command.gripper)
        return command.executed

    return episode, advance


class NativeEpisode(EpisodeLoop):
    _prefix: deque[Floats] | None

    def __init__(self, info: EpisodeInfo, policy: Policy, selector: Selector, env: NativeEnvironment) -> None:
        super().__init__(info, policy, selector)
        self._env = env

    def act(self) -> ExecutedStep | None:
        """Execute the next action. Without one nothing happens: a benchmark waits for the policy."""
        if not self._prefix:
            return None
        executed = ExecutedStep(self.step, self._prefix.popleft(), self._env.state())
        self._env.act(executed.target)
        self.step += 1
        return executed

    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        size = self._env.action_size
        if actions.shape[1:] != (size,) or not 0 < len(actions) <= MAX_CHUNK_LENGTH:
            raise UnsafeMotion(
                f"The policy's chunk has shape {actions.shape}, not (1 to {MAX_CHUNK_LENGTH}, {size})",
                "Serve a policy that was trained for this benchmark",
            )
        if not np.isfinite(actions).all():
            step, column = np.argwhere(~np.isfinite(actions))[0]
            raise UnsafeMotion(
                f"The policy's chunk holds {actions[step, column]} at step {step}, column {column}",
                "Check the policy's weights and normalisation statistics",
            )

    def _lay_out(self, decision: Decision, steps: int) -> deque[Floats]:
        return deque(decision.actions[:steps])
