"""The episode loop against an arm that does not wait for it. Times are in ns."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

from pav_core.arm.episode import Episode
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.stream import LEAD, Arm, TargetStream
from pav_core.arm.robot.sensors import Sensors
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import Policy
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo, ExecutedStep
from pav_core.records.errors import ErrorCode, PavError, coded
from pav_core.records.observation import Observation

Event = Decision | ExecutedStep | Boundary | Check

MAX_LOOKS = 3
"""Queries in a row whose replies may be too old."""
_LATE_PICTURE = 2
"""Control periods, after which a picture no longer shows what a block led to."""


class LiveEpisode:
    def __init__(
        self,
        info: EpisodeInfo,
        policy: Policy,
        selector: Selector,
        safety: Safety,
        *,
        sensors: Sensors,
        arm: Arm,
        report: Callable[[Event], None],
        submit: Callable[[Callable[[], Any]], "Future[Any]"],
        now: int,
        prefetch: Prefetch = SYNCHRONOUS,
    ) -> None:
        """`submit` runs calls in turn on one other thread. Whatever raises leaves the arm coming to rest."""
        self.episode = Episode(info, policy, selector, safety, sensors.state(now), prefetch)
        self.horizon = 0
        self.asked_at: int | None = None
        """When the query that is still unanswered was made."""
        self.cameras = policy.info.cameras
        self._policy = policy
        self._sensors = sensors
        self._arm = arm
        self._report = report
        self._submit = submit
        self._stream = TargetStream(1 / info.control_rate, now)
        self._query: Future[Decision] | None = None
        self._decision: Decision | None = None
        self._old_replies = 0
        self._check: Future[Check] | None = None
        self._check_step = -1
        self._earlier: deque[Observation] = deque(maxlen=policy.info.history)
        self._boundary_step = -1
        self._boundaries: list[Boundary] = []
        """Held back while a query is under way, which sending them would slow."""
        self._at_rest = now

    @property
    def asks_next(self) -> bool:
        """Whether the next tick makes a query."""
        return self.episode.wants_query and not (self._query or self._decision)

    def is_over(self, now: int) -> bool:
        """Whether the steps are used up and the arm has come to rest."""
        return self.episode.out_of_steps and now >= self._at_rest

    def prepare(self) -> None:
        """From any thread: get the newest frames ready for the query."""
        self._sensors.prepare(self.cameras, self._policy.info.framing)

    def poll(self, now: int) -> None:
        """Notice a fault or a reply between ticks."""
        self._stream.check_clock(now)
        self._sensors.state(now, self.cameras)
        with coded(ErrorCode.POLICY_FAILED):
            if self._check and self._check.done():
                check, self._check = self._check.result(), None
                self._report(self.episode.heed(check))
            if self._query and self._query.done():
                self._receive(self._query.result(), now)
        if self.episode.queries and not self._query and not self.episode.out_of_steps:
            with coded(ErrorCode.POLICY_LOST):
                self._policy.check_link()

    def tick(self, now: int, *, wait: bool = False) -> None:
        """Call once a control period. With `wait` nothing is sent, so the arm brakes and keeps its place."""
        episode = self.episode
        self.poll(now)
        passed = self._stream.advance(now)
        for _ in range(passed if wait else passed - 1):
            episode.hold()
        if wait or not passed:
            return
        step = episode.step
        at_new_boundary = episode.at_boundary and step != self._boundary_step
        if self._decision and episode.needs_query:
            episode.begin(self._decision)
            self.horizon, self._decision = self._decision.choice.horizon, None
        asks = self.asks_next
        checks = episode.wants_check and not (self._query or self._decision) and step != self._check_step
        if not episode.out_of_steps:
            self._command(now)
        if checks:
            self._check_step = step
            if (
                self._check
                or self._sensors.silence(now, self.cameras) > _LATE_PICTURE / episode.info.control_rate
            ):
                self._report(episode.check(None, step))
                checks = False
        if not (asks or checks or at_new_boundary or self._earlier.maxlen):
            return
        observation = self._observe(now)  # After the command, so that decoding the frames cannot delay it.
        if checks:
            self._check = self._submit(partial(episode.check, observation, step))
        if asks:
            seen = replace(observation, earlier=tuple(self._earlier))
            self._query, self.asked_at = self._submit(partial(episode.query, seen, perf_counter, step)), now
        if asks or at_new_boundary:
            self._keep(step, observation)
        self._earlier.append(observation)

    def keep_last_look(self, now: int) -> None:
        """Report the scene at the end of the episode."""
        self._keep(self.episode.step, self._observe(now))
        self.flush()

    def flush(self) -> None:
        """Report the boundaries that were held back."""
        while self._boundaries:
            self._report(self._boundaries.pop(0))

    def _receive(self, decision: Decision, now: int) -> None:
        age, limit = (now - (self.asked_at or now)) / 1e9, self._sensors.limits.max_observation_age
        self._query = self.asked_at = None
        self._old_replies = self._old_replies + 1 if age > limit else 0
        if self._old_replies == MAX_LOOKS:
            raise PavError(
                f"{MAX_LOOKS} replies in a row came too late, the last {age:.1f} s after its observation "
                f"(max_observation_age is {limit:g} s)",
                "Give the policy a faster computer or, if the scene keeps still, raise max_observation_age",
                ErrorCode.POLICY_SLOW,
            )
        if not self._old_replies:
            self._decision = decision
            self._report(decision)
        elif self._boundaries and self._boundaries[-1].step == self.episode.step:
            self._boundaries.pop()  # The next look takes its place.
            self._boundary_step = -1
        self.flush()

    def _command(self, now: int) -> None:
        command = self.episode.tick(self._sensors.state(now), (now + LEAD - self._sensors.arm_stamp) / 1e9)
        if self.episode.queries:  # The arm hears nothing until a chunk has passed the checks.
            stamped = self._stream.stamp(command.trajectory)
            self._arm.move(stamped)
            self._at_rest = stamped.end
        if self.episode.step:
            self._arm.grip(command.gripper)
        if command.executed:
            self._report(command.executed)

    def _observe(self, now: int) -> Observation:
        return self._sensors.observe(
            now, self.episode.info.instruction, self.cameras, self._policy.info.framing
        )

    def _keep(self, step: int, observation: Observation) -> None:
        if step != self._boundary_step:
            self._boundary_step = step
            self._boundaries.append(Boundary(step, observation.state, observation.images))
        if not self._query:
            self.flush()
