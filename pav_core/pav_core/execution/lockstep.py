"""The episode loop against a simulator that waits for it."""

from collections.abc import Callable
from time import perf_counter
from typing import Protocol

from pav_core.arrays import Floats, Image
from pav_core.errors import PavError
from pav_core.execution.episode import Episode, EpisodeLoop
from pav_core.execution.motion import Trajectory
from pav_core.execution.native import NativeEnvironment, NativeEpisode
from pav_core.execution.observation import Observation
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch, reply_ticks
from pav_core.execution.robots import Robot
from pav_core.execution.safety import Safety
from pav_core.horizon.base import Selector
from pav_core.policies.base import Policy
from pav_core.rollouts.record import Boundary, Decision, EpisodeInfo, EpisodeRecord, ExecutedStep, Outcome


class Environment(Protocol):
    robot: Robot

    def reset(self, seed: int) -> None: ...

    def state(self) -> Floats:
        """(8,): joints in rad, and the gripper from 0 (open) to 1 (closed)."""

    def render(self) -> dict[str, Image]: ...

    def follow(self, trajectory: Trajectory, gripper: float) -> None:
        """Advance by one tick, from the trajectory's first knot to its second."""

    def verdict(self) -> tuple[Outcome, str] | None:
        """The outcome and its reason, once the physical state settles it."""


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
