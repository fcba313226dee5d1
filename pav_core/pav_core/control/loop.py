"""The episode loop: query, select, execute. It has no clock and does no I/O of its own.

A driver calls `tick` once a control period. When `wants_query` is true at the start of a tick and none is
under way, it takes an observation and runs `query` (on another thread if it likes). It hands the result to
`begin` once `needs_query` is true. Ticks with no action left bring the arm to rest and count as no step.

When `wants_check` is true and no query is under way, the driver runs `check` in the same way, and hands the
result to `heed`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sized
from dataclasses import replace

import numpy as np

from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.selectors.base import Look, Selector
from pav_core.policies.base import Policy
from pav_core.policies.contexts import build_context, with_context
from pav_core.records.arrays import Floats
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo
from pav_core.records.errors import AlarmStop, PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Choice, Needs, Proposal


class EpisodeLoop(ABC):
    """Querying, selecting and counting, which are the same whatever executes the actions."""

    _prefix: Sized | None
    """What is left to execute."""

    def __init__(
        self, info: EpisodeInfo, policy: Policy, selector: Selector, prefetch: Prefetch = SYNCHRONOUS
    ) -> None:
        self.info = info
        self.step = 0
        self.queries = 0
        self._policy = with_context(policy, info.context_source)
        self._selector = selector
        self._prefetch = prefetch
        self._early_ticks = 0
        self._lingering = 0, 0
        """How many last actions of the prefix that is being laid out take at least how many ticks."""
        self._prefix = None
        self._query_step = 0
        self._running: Decision | None = None
        self._end_step = self._checked_step = 0
        selector.reset(np.random.default_rng([info.seed, 1]))
        selector.start(info)

    @property
    def query_step(self) -> int:
        """At which the chunk that is being executed was asked for."""
        return self._query_step

    @property
    def out_of_steps(self) -> bool:
        return self.step >= self.info.max_steps

    @property
    def needs_query(self) -> bool:
        return not self._prefix and not self.out_of_steps

    @property
    def wants_query(self) -> bool:
        """As `needs_query`, and with prefetch some ticks before."""
        if not self._prefix:
            return self.needs_query
        return len(self._prefix) <= self._early_ticks and self.step > self._query_step

    @property
    def at_boundary(self) -> bool:
        """Whether training wants to see the scene as it is now, before the next tick."""
        return not self._prefix or (self.step - self._query_step) % self.info.stride == 0

    @property
    def wants_check(self) -> bool:
        """Whether the selector wants to see the scene as it is now, in mid-prefix."""
        if not (watch := self._selector.watch) or not self._prefix or self.wants_query:
            return False
        is_due = (self.step - self._query_step) % (watch.every or self.info.stride) == 0
        return is_due and self.step > max(self._query_step, self._checked_step)

    def query(
        self,
        observation: Observation,
        clock: Callable[[], float],
        step: int | None = None,
        *,
        salt: int = 0,
        horizon: int | None = None,
    ) -> Decision:
        """Ask the policy, check its chunk and choose a horizon. `clock` gives seconds, for the timings.

        `step` is that of the observation, for a query during which the episode goes on. A `salt` gives the
        policy other noise, and a `horizon` is taken without asking the selector.
        """
        step = self.step if step is None else step
        guide = self._running and self._prefetch.guide(self._running, step, self._end_step - step)
        # Noise by step rather than by query: two selectors that query at the same step get the same.
        entropy = [self.info.seed, 2, step, salt] if salt else [self.info.seed, 2, step]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        extra_calls: list[int] = []

        def ask(needs: Needs) -> Proposal:
            needs = replace(needs, guide=guide) if guide else needs
            reply = self._policy.propose(observation, seed=seed ^ len(extra_calls), needs=needs)
            extra_calls.append(needs.extra_calls)
            self._check_reply(reply, needs, observation.state)
            return reply

        self._selector.notice(step, observation)
        asked = clock()
        proposal = ask(NO_NEEDS) if horizon else self._selector.consult(ask)
        answered = clock()
        if len(extra_calls) > 1:  # The selector may have put the chunk together from several replies.
            self._check_chunk(proposal.actions, observation.state)
        choice = Choice(horizon) if horizon else self._selector.select(proposal, observation.state)
        return Decision(
            step=step,
            state=observation.state,
            actions=proposal.actions,
            choice=choice,
            context=proposal.context,
            extra_calls=sum(extra_calls),
            policy_seconds=answered - asked,
            selector_seconds=clock() - answered,
        )

    def check(self, observation: Observation | None, step: int, context: Floats | None = None) -> Check:
        """Show the selector the scene at `step`. Without the observation or a picture, that is skipped.

        `context` is the policy's own, if it is known already.
        """
        running, watch = self._running, self._selector.watch
        skipped = Check(step, 0.0, 0.0, skipped=True)
        if not (observation and running and watch):
            return skipped
        if watch.source:
            try:
                context = build_context(watch.source, observation)
            except PavError:
                return skipped
        elif context is None:
            context = self._policy.encode(observation)
        return self._selector.check(Look(step, running, observation, context))

    def heed(self, check: Check) -> Check:
        """End the prefix if `check` says so. Gives what to record: one that is too late counts as skipped."""
        self._checked_step = max(self._checked_step, check.step)
        if check.cut and (not self._prefix or check.step <= self._query_step):
            return replace(check, cut=False, skipped=True)
        if check.cut:
            self._prefix, self._end_step = None, self.step
        return check

    def boundary(
        self,
        observation: Observation,
        context: Floats | None = None,
        *,
        context_wanted: bool,
        images_wanted: bool,
    ) -> Boundary:
        """What is recorded of the scene now. A `context` that is known already need not be encoded."""
        if context_wanted and context is None:
            context = self._policy.encode(observation)
        return Boundary(self.step, observation.state, observation.images if images_wanted else None, context)

    def begin(self, decision: Decision) -> None:
        """Execute the chosen prefix from the next tick on, less the actions whose time has passed."""
        if decision.choice.alarm and self._selector.stops_on_alarm:
            raise AlarmStop.at(decision.step)
        passed, left = self.step - decision.step, self.info.max_steps - decision.step
        early = self._prefetch.ticks_after(decision.choice, self.info.control_rate)
        # A prefix that the next query is to overlap must last as long as that query.
        overlap = self._prefetch.steps_during(early)
        end = min(max(decision.choice.horizon, passed + overlap), len(decision.actions), left)
        self._lingering = (overlap, early) if overlap < early and end < left else (0, 0)
        self._prefix = self._lay_out(decision, end) if end > passed else None
        self._early_ticks = early if end < left else 0
        self._query_step = decision.step
        self._running, self._end_step = decision, decision.step + end if self._prefix else self.step
        self.queries += 1

    def _check_reply(self, reply: Proposal, needs: Needs, state: Floats) -> None:
        self._check_chunk(reply.actions, state)
        for signal in sorted(needs.signals):
            if (values := getattr(reply, signal)) is None:
                raise PavError(
                    f"The policy's reply has no {signal}, which selector {self.info.selector} needs",
                    "Have the policy give it, as `pav serve` does, or choose another selector",
                )
            if not np.isfinite(values).all():
                raise PavError(f"The policy's {signal} is not finite", "Check the policy's weights")

    @abstractmethod
    def _check_chunk(self, actions: Floats, state: Floats) -> None:
        """Raise UnsafeMotion for a chunk that must not be executed."""

    @abstractmethod
    def _lay_out(self, decision: Decision, steps: int) -> Sized | None:
        """The chunk's first `steps` actions, less those whose time has passed, ready to execute."""
