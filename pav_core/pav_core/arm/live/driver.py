"""Feeds the episode loop from an arm that does not wait for it. Times are in ns."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pav_core.arm.actuator import ArmActuator, check_action_rate
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.stream import LEAD, Arm, TargetStream
from pav_core.arm.robot.sensors import Sensors
from pav_core.control.asking import Asker
from pav_core.control.loop import Due, EpisodeLoop, Event
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import Policy
from pav_core.records.arrays import Floats
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo
from pav_core.records.errors import ErrorCode, PavError, coded
from pav_core.records.observation import Observation

MAX_LOOKS = 3
"""Queries in a row whose replies may be too old."""
_LATE_PICTURE = 2
"""Control periods, after which a picture no longer shows what a block led to."""
_UNNOTICED_PAUSE = 200_000_000
"""The longest that a driver can have paused before the arm is made to wait for it."""


class LiveDriver:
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
        check_action_rate(policy.info, info.control_rate)
        self._actuator = ArmActuator(safety, sensors.state(now), info.control_rate, info.stride)
        self.loop = EpisodeLoop(info, selector, self._actuator, SYNCHRONOUS if safety.dry_run else prefetch)
        self._asker = Asker(self.loop, policy)
        self.asked_at: int | None = None
        """When the query that is still unanswered was made."""
        self.cameras = policy.info.cameras
        self._policy = policy
        self._sensors = sensors
        self._arm = arm
        self._report = report
        self._submit = submit
        self._stream = TargetStream(1 / info.control_rate, now, sensors.clock)
        self._query: Future[Decision] | None = None
        self._old_replies = 0
        self._check: Future[Check] | None = None
        self._earlier: deque[Observation] = deque(maxlen=policy.info.history)
        self._clock = sensors.clock
        self._at_rest = self._clock.time(now)
        self._last_change = sensors.state(now)[:-1], sensors.arm_stamp
        self._grips: deque[tuple[int, float]] = deque()
        """The hand's targets, each with the time at which its tick's motion begins."""

    @property
    def horizon(self) -> int:
        """That of the latest prefix; 0 before the first."""
        return self.loop.running.choice.horizon if self.loop.running else 0

    @property
    def asks_next(self) -> bool:
        """Whether the next tick makes a query."""
        return self.loop.query_is_due

    def next_grip(self, now: int) -> int | None:
        """When `send_grips` is next due, if a target is waiting."""
        return self._clock.when(self._grips[0][0], now) if self._grips else None

    def send_grips(self, now: int) -> None:
        """Send the hand's targets that are due.

        The arm's trajectories are stamped ahead, and a hand acts on arrival. Its targets are therefore held
        back, so that it acts at the same point of the path as in a lock-step simulation.
        """
        while self._grips and self._grips[0][0] <= self._clock.time(now):
            self._arm.grip(self._grips.popleft()[1])

    def is_over(self, now: int) -> bool:
        """Whether the steps are used up and the arm has come to rest."""
        return self.loop.out_of_steps and self._clock.time(now) >= self._at_rest

    def prepare(self) -> None:
        """From any thread: get the newest frames ready for the query."""
        self._sensors.prepare(self.cameras, self._policy.info.framing)

    def poll(self, now: int) -> None:
        """Notice a fault or a reply between ticks."""
        self._stream.check_clock(now)
        self._sensors.state(now, self.cameras)
        self.send_grips(now)
        with coded(ErrorCode.POLICY_FAILED):
            if self._check and self._check.done():
                check, self._check = self._check.result(), None
                self.loop.heed(check)
            if self._query and self._query.done():
                self._receive(self._query.result(), now)
        self._report_events()
        if self.loop.running and not self._query and not self.loop.out_of_steps:
            with coded(ErrorCode.POLICY_LOST):
                self._policy.check_link()

    def tick(self, now: int, *, wait: bool = False) -> None:
        """Call once a control period. With `wait` nothing is sent, so the arm brakes and keeps its place."""
        self.poll(now)
        passed = self._stream.advance(now)
        for _ in range(passed if wait else passed - 1):
            self._actuator.hold()
        if wait or not passed:
            return
        step, due = self.loop.step, set(self.loop.due())
        if not self.loop.out_of_steps:
            self._command(now)
        self._answer(step, due, now)  # After the command, so that decoding the frames cannot delay it.
        self._report_events()

    def keep_last_look(self, now: int) -> None:
        """Report the scene at the end of the episode."""
        observation = self._observe(now)
        self.loop.keep(Boundary(self.loop.step, observation.state, observation.images))
        self.flush()

    def flush(self) -> None:
        """At the end of the episode: report the boundaries that were held back."""
        self._report_events(at_end=True)

    def _answer(self, step: int, due: set[Due], now: int) -> None:
        """Do what the loop asked for at `step`. Checks and queries go to the other thread."""
        loop, late = self.loop, _LATE_PICTURE / self.loop.info.control_rate
        if Due.CHECK in due and (self._check or self._sensors.silence(now, self.cameras) > late):
            loop.heed(loop.check(step, None))
            due = due - {Due.CHECK}
        if due <= {Due.WAIT} and not self._earlier.maxlen:
            return
        observation = self._observe(now)
        if Due.CHECK in due:
            self._check = self._submit(partial(self._asker.check, step, observation))
        if Due.QUERY in due:
            seen = replace(observation, earlier=tuple(self._earlier))
            self._query, self.asked_at = self._submit(partial(self._asker.query, step, seen)), now
        if Due.BOUNDARY in due:
            loop.keep(Boundary(step, observation.state, observation.images))
        self._earlier.append(observation)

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
        if self._old_replies:
            self.loop.forget_query()
        else:
            self.loop.receive(decision)

    def _command(self, now: int) -> None:
        state = self._sensors.state(now)
        age = (LEAD + self._clock.rate * (now - self._measured_at(state[:-1]))) / 1e9
        command = self.loop.tick(state, age)
        if self.loop.running:  # The arm hears nothing until a chunk has passed the checks.
            stamped = self._stream.stamp(command.trajectory)
            self._arm.move(stamped)
            self._at_rest = stamped.end
        if self.loop.step:
            self._grips.append((self._stream.motion_start, command.gripper))

    def _measured_at(self, joints: Floats) -> int:
        """When a driver pauses, joint_state_publisher repeats its last angles under new stamps."""
        stamp = self._sensors.arm_stamp
        if not np.array_equal(joints, self._last_change[0]):
            self._last_change = joints, stamp
        return max(self._last_change[1], stamp - _UNNOTICED_PAUSE)

    def _observe(self, now: int) -> Observation:
        return self._sensors.observe(now, self.loop.info.instruction, self.cameras, self._policy.info.framing)

    def _report_events(self, *, at_end: bool = False) -> None:
        for event in self.loop.take_events(at_end=at_end):
            self._report(event)
