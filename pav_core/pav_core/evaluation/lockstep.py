"""Feeds the episode loop from a simulator that waits for it."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pav_core.arm.actuator import ArmActuator, check_action_rate
from pav_core.arm.motion.margins import without_margins
from pav_core.arm.motion.safety import Safety
from pav_core.control.actuator import ActionQueue
from pav_core.control.asking import Asker
from pav_core.control.loop import Due, EpisodeLoop
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch, reply_ticks
from pav_core.control.selectors.base import Selector
from pav_core.evaluation.envs.base import BrokenEnvironment, Environment, NativeEnvironment
from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo, EpisodeRecord, Outcome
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
) -> EpisodeRecord:
    """Run from the scene of `info.seed`. A fault gives an aborted record with the fault as its reason.

    `contexts` and `images` say what to keep of each boundary; with neither, none is kept. `latency` is
    the simulated time in s that each reply takes.
    """
    env.reset(info.seed)
    loop: EpisodeLoop[Any]
    if not isinstance(env, NativeEnvironment):
        check_action_rate(policy.info, info.control_rate)
        arm = ArmActuator(Safety(without_margins(env.robot)), env.state(), info.control_rate, info.stride)
        loop = EpisodeLoop(info, selector, arm, prefetch)
    elif prefetch.lead:
        raise PavError("A benchmark's simulator waits for the policy", "Leave prefetch off")
    else:
        loop = EpisodeLoop(info, selector, ActionQueue(env.action_size))
    driver = _Driver(env, policy, loop, contexts=contexts, images=images, on_tick=on_tick)
    record = driver.record
    try:
        record.outcome, record.reason = driver.run(reply_ticks(latency, info.control_rate))
    except BrokenEnvironment:
        raise
    except PavError as error:
        record.outcome, record.reason = "aborted", str(error)
    driver.store(at_end=True)
    return record


class _Driver:
    def __init__(
        self,
        env: Environment | NativeEnvironment,
        policy: Policy,
        loop: EpisodeLoop[Any],
        *,
        contexts: bool,
        images: bool,
        on_tick: Callable[[EpisodeRecord], None] | None,
    ) -> None:
        self.record = EpisodeRecord(loop.info)
        self._env, self._loop, self._asker = env, loop, Asker(loop, policy)
        self._keeps_contexts, self._keeps_images, self._on_tick = contexts, images, on_tick
        self._earlier: deque[Observation] = deque(maxlen=policy.info.history)
        self._ticks = 0
        self._seen: Observation | None = None
        self._context: Floats | None = None
        """These two are kept until the next tick, because rendering and encoding are slow."""

    def run(self, latency_ticks: int) -> tuple[Outcome, str]:
        env, loop, replied_at = self._env, self._loop, 0
        while (verdict := env.verdict()) is None and not loop.out_of_steps:
            has_waited = False
            for due in loop.due():
                if due is Due.CHECK:
                    loop.heed(self._asker.check(loop.step, self._observe()))
                elif due is Due.QUERY:
                    if has_waited and env.verdict():
                        break
                    loop.receive(decision := self._asker.query(loop.step, self._observe()))
                    self._context, replied_at = decision.context, self._ticks + latency_ticks
                elif due is Due.BOUNDARY:
                    self._keep_boundary()
                elif due is Due.WAIT:
                    has_waited = True
                    while self._ticks < replied_at:
                        self._tick(waiting=True)
            else:
                self._tick()
        self._keep_boundary()
        return verdict or ("failure", f"not done after {loop.info.max_steps} steps")

    def store(self, *, at_end: bool = False) -> None:
        for event in self._loop.take_events(at_end=at_end):
            if isinstance(event, Boundary):
                self.record.boundaries[event.step] = event
            elif isinstance(event, Decision):
                self.record.decisions.append(event)
            elif isinstance(event, Check):
                self.record.checks.append(event)
            else:
                self.record.steps.append(event)

    def _tick(self, *, waiting: bool = False) -> None:
        """While the policy works, an arm holds its place and a benchmark's simulator stands still."""
        env = self._env
        if self._earlier.maxlen:
            self._earlier.append(replace(self._observe(), earlier=()))
        if not isinstance(env, NativeEnvironment):
            command = self._loop.tick(env.state())
            env.follow(command.trajectory, command.gripper)
        elif not waiting:
            env.act(self._loop.tick(env.state()))
        self._ticks += 1
        self._seen = self._context = None
        self.store()
        if self._on_tick:
            self._on_tick(self.record)

    def _observe(self) -> Observation:
        if self._seen is None:
            env, instruction = self._env, self._loop.info.instruction
            if isinstance(env, NativeEnvironment):
                self._seen = env.observe(instruction)
            else:
                self._seen = Observation(env.render(), env.state(), instruction, arm=env.robot)
            if self._earlier:
                self._seen = replace(self._seen, earlier=tuple(self._earlier))
        return self._seen

    def _keep_boundary(self) -> None:
        if self._keeps_contexts or self._keeps_images:
            seen, context = self._observe(), self._context
            if self._keeps_contexts and context is None:
                context = self._asker.context(seen)
            images = seen.images if self._keeps_images else None
            self._loop.keep(Boundary(self._loop.step, seen.state, images, context))
