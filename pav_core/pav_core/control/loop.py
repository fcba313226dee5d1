"""The episode loop: query, select, execute. It has no I/O and no clock, and never calls a policy.

`Chooser`, lock-step simulation and the live driver all feed this one loop, so what is measured in simulation
is what runs on the robot. In each control period a driver does three things:

    for due in loop.due():          # 1. Do what the loop asks for; see `Due`.
        ...
    command = loop.tick(state)      # 2. Execute the next action.
    events = loop.take_events()     # 3. Store what the loop has recorded.

A driver that can make the world wait answers each item before it takes the next. A real-time driver takes
them all, sends its command, and answers later: `decide` and `check` may run on another thread.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Generic

import numpy as np

from pav_core.control.actuator import Actuator, CommandT
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.selectors.base import Look, Selector
from pav_core.policies.contexts import build_context
from pav_core.records.arrays import Floats
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo, ExecutedStep
from pav_core.records.errors import AlarmStop, PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Guide, Proposal

Event = Decision | ExecutedStep | Boundary | Check
"""One entry of an episode's record."""


class Due(Enum):
    """What the loop asks of its driver before the next tick. Each concerns the scene at `loop.step`."""

    CHECK = auto()
    """Show the selector the scene in mid-prefix: `loop.heed(loop.check(...))`."""
    QUERY = auto()
    """Ask the policy for a chunk: `loop.receive(loop.decide(...))`."""
    BOUNDARY = auto()
    """Record the scene, if the episode is being recorded: `loop.keep(...)`. One follows every query."""
    WAIT = auto()
    """No action is left before the query's reply. A simulator lets the reply's latency pass here."""


class EpisodeLoop(Generic[CommandT]):
    def __init__(
        self,
        info: EpisodeInfo,
        selector: Selector,
        actuator: Actuator[CommandT],
        prefetch: Prefetch = SYNCHRONOUS,
    ) -> None:
        """`selector` and `info` are what `Selector.assign` gave for this episode."""
        self.info, self.selector = info, selector
        self.step = 0
        """The number of actions executed so far."""
        self.running: Decision | None = None
        """The latest decision whose prefix was started."""
        self._actuator, self._prefetch = actuator, prefetch
        self._query_step = self._end_step = 0
        """The steps at which the running prefix was observed and at which it ends."""
        self._early_ticks = 0
        """How long before the end of the running prefix the next query is due."""
        self._has_asked = False
        """From a query until its prefix starts."""
        self._reply: Decision | None = None
        self._safe_steps = 0
        """How many actions of the latest chunk may be executed."""
        self._checked_step = self._boundary_step = -1
        self._events: list[Event] = []
        self._boundaries: dict[int, Boundary] = {}
        selector.reset(np.random.default_rng([info.seed, 1]))
        selector.start(info)

    @property
    def out_of_steps(self) -> bool:
        return self.step >= self.info.max_steps

    @property
    def query_is_due(self) -> bool:
        """True once the prefix is used up and, with prefetch, some ticks earlier."""
        if self._has_asked:
            return False
        if not self._actuator.ticks_left:
            return not self.out_of_steps
        return self._actuator.ticks_left <= self._early_ticks and self.step > self._query_step

    def due(self) -> Iterator[Due]:
        """What has to happen before the next tick, in order. Nothing is asked for twice.

        Between the items it starts the next prefix, which raises `AlarmStop` if the selector gives up.
        """
        if self._check_is_due():
            self._checked_step = self.step
            yield Due.CHECK
        while True:
            if asks := self.query_is_due:
                self._has_asked = True
                yield Due.QUERY
            if asks or self._boundary_is_due():
                self._boundary_step = self.step
                yield Due.BOUNDARY
            if not self._has_asked or self._actuator.ticks_left or self.out_of_steps:
                return
            yield Due.WAIT
            if not self._reply:
                return
            self._start_prefix(self._reply)
            if not self.query_is_due:  # A prefetched chunk may be outdated, or as short as the lead.
                return

    def tick(self, state: Floats, age: float = 0.0) -> CommandT:
        """The command for the next control period, given the `state`, (S,), measured `age` s before it."""
        command, executed = self._actuator.tick(self.step, state, age)
        if executed:
            self.step += 1
            self._events.append(executed)
        return command

    def guide(self, step: int) -> Guide | None:
        """With guided prefetch, the running actions that a chunk asked for at `step` should continue."""
        return self._prefetch.guide(self.running, step, self._end_step - step) if self.running else None

    def decide(
        self, step: int, observation: Observation, proposal: Proposal, stopwatch: Callable[[], float] = float
    ) -> Decision:
        """Check the chunk proposed for the observation at `step`, and have the selector choose its horizon.

        `stopwatch` gives seconds, and only times the selector for the record.
        """
        state, actions = observation.state, proposal.actions
        self._safe_steps = safe_steps = self._actuator.safe_steps(actions, state)
        started = stopwatch()
        self.selector.notice(step, observation)
        choice = self.selector.select(proposal, state)
        seconds = stopwatch() - started
        if safe_steps < min(choice.horizon, len(actions)):
            reason = f"Shortened from {choice.horizon} steps, because action {safe_steps + 1} is unsafe."
            choice = replace(choice, horizon=safe_steps, chances=np.zeros(0), reason=reason)
        return Decision(step, state, actions, choice, proposal.context, selector_seconds=seconds)

    def receive(self, decision: Decision) -> None:
        """Answer the query. Its prefix starts when the running one is used up."""
        self._reply = decision
        self._events.append(decision)

    def ask_again(self) -> None:
        """End the running prefix and forget the query under way, so that a new query is due at once."""
        self._has_asked, self._reply = False, None
        self._end_prefix()

    def forget_query(self) -> None:
        """Give up the query under way, whose reply came too late. The running prefix goes on."""
        self._has_asked, self._reply = False, None

    def check(self, step: int, observation: Observation | None, context: Floats | None = None) -> Check:
        """Show the selector the scene at `step`. The check is skipped if what it needs is missing.

        `context` is the policy's own. It is used only if neither the watch nor the episode names a source.
        """
        running, watch = self.running, self.selector.watch
        if observation and running and watch:
            source = watch.source or self.info.context_source
            try:
                context = build_context(source, observation) if source else context
            except PavError:  # A camera is missing.
                context = None
            if context is not None:
                return self.selector.check(Look(step, running, observation, context))
        return Check(step, 0.0, 0.0, skipped=True)

    def heed(self, check: Check) -> None:
        """Record a check, and end the prefix if it says cut. One that outlasted its prefix is skipped."""
        if check.cut and (not self._actuator.ticks_left or check.step <= self._query_step):
            check = replace(check, cut=False, skipped=True)
        if check.cut:
            self._end_prefix()
        self._events.append(check)

    def keep(self, boundary: Boundary) -> None:
        """Record the scene. A later look at the same step replaces an earlier one."""
        self._boundaries[boundary.step] = boundary

    def take_events(self, *, at_end: bool = False) -> list[Event]:
        """The part of the record that is new since the last call.

        A boundary is held back until no later look can replace it, and while the policy is working, because
        sending pictures would delay its reply. `at_end` gives everything.
        """
        events, self._events = self._events, []
        if at_end or self._reply or not self._has_asked:
            for step in [step for step in self._boundaries if at_end or step < self.step]:
                events.append(self._boundaries.pop(step))
        return events

    def _check_is_due(self) -> bool:
        watch = self.selector.watch
        if not watch or not self._actuator.ticks_left or self._has_asked or self.query_is_due:
            return False
        is_new = self.step > max(self._query_step, self._checked_step)
        return is_new and self._has_run_a_multiple_of(watch.every or self.info.stride)

    def _boundary_is_due(self) -> bool:
        if self.step == self._boundary_step:
            return False
        return not self._actuator.ticks_left or self._has_run_a_multiple_of(self.info.stride)

    def _has_run_a_multiple_of(self, steps: int) -> bool:
        return (self.step - self._query_step) % steps == 0 and not self._actuator.is_between_actions

    def _start_prefix(self, decision: Decision) -> None:
        """Execute the chosen prefix from the next tick on, less the actions whose time has passed."""
        self._has_asked, self._reply = False, None
        if decision.choice.alarm and self.selector.stops_on_alarm:
            raise AlarmStop.at(decision.step)
        passed, left = self.step - decision.step, self.info.max_steps - decision.step
        early = self._prefetch.ticks_after(decision.choice, self.info.control_rate)
        # A prefix that the next query is to overlap must last as long as that query.
        overlap = self._prefetch.steps_during(early)
        end = min(max(decision.choice.horizon, passed + overlap), self._safe_steps, left)
        if end > passed:
            lingering = (overlap, early) if overlap < early and end < left else (0, 0)
            self._actuator.start(decision, passed, end, lingering)
        self._early_ticks = early if end < left else 0
        self.running, self._query_step = decision, decision.step
        self._end_step = decision.step + end if self._actuator.ticks_left else self.step

    def _end_prefix(self) -> None:
        self._actuator.stop()
        self._end_step = self.step
