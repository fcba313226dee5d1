"""The episode loop against an arm that does not wait for it. Times are in ns."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from time import perf_counter

from pav_core.execution.arm_episode import Episode
from pav_core.execution.prefetch import SYNCHRONOUS, Prefetch
from pav_core.horizon.base import Selector
from pav_core.motion.safety import Safety
from pav_core.motion.stream import LEAD, Arm, TargetStream
from pav_core.policies.base import Policy
from pav_core.records.episode import Boundary, Decision, EpisodeInfo, ExecutedStep
from pav_core.records.observation import Observation
from pav_core.robot.sensors import Sensors

Event = Decision | ExecutedStep | Boundary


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
        submit: Callable[[Callable[[], Decision]], "Future[Decision]"],
        now: int,
        prefetch: Prefetch = SYNCHRONOUS,
    ) -> None:
        """`submit` runs a query on another thread. Whatever raises leaves the arm coming to rest."""
        self.episode = Episode(info, policy, selector, safety, sensors.state(now), prefetch)
        self.horizon = 0
        self.asked_at: int | None = None
        """When the query that is still unanswered was made."""
        self._policy = policy
        self._cameras = policy.info.cameras
        self._sensors = sensors
        self._arm = arm
        self._report = report
        self._submit = submit
        self._stream = TargetStream(1 / info.control_rate, now)
        self._query: Future[Decision] | None = None
        self._decision: Decision | None = None
        self._boundary_step = -1
        self._at_rest = now

    def is_over(self, now: int) -> bool:
        """Whether the steps are used up and the arm has come to rest."""
        return self.episode.out_of_steps and now >= self._at_rest

    def poll(self, now: int) -> None:
        """Notice a fault or a reply between ticks."""
        self._stream.check_clock(now)
        self._sensors.state(now, self._cameras)
        if self._query and self._query.done():
            self._decision, self._query, self.asked_at = self._query.result(), None, None
            self._report(self._decision)
        elif self.episode.queries and not self._query and not self.episode.out_of_steps:
            self._policy.check_link()

    def tick(self, now: int) -> None:
        """Call once a control period."""
        episode = self.episode
        self.poll(now)
        if not (passed := self._stream.advance(now)):
            return
        for _ in range(passed - 1):
            episode.hold()
        step = episode.step
        at_new_boundary = episode.at_boundary and step != self._boundary_step
        if self._decision and episode.needs_query:
            episode.begin(self._decision)
            self.horizon, self._decision = self._decision.choice.horizon, None
        asks = episode.wants_query and not (self._query or self._decision)
        if not episode.out_of_steps:
            self._command(now)
        if asks or at_new_boundary:  # After the command, so that decoding the frames cannot delay it.
            observation = self._observe(now)
            if asks:
                self._query = self._submit(partial(episode.query, observation, perf_counter, step))
                self.asked_at = now
            self._keep(step, observation)

    def keep_last_look(self, now: int) -> None:
        """Report the scene at the end of the episode."""
        self._keep(self.episode.step, self._observe(now))

    def _command(self, now: int) -> None:
        command = self.episode.tick(self._sensors.state(now), (now + LEAD - self._sensors.arm_stamp) / 1e9)
        if self.episode.queries:  # The arm hears nothing until a chunk has passed the checks.
            stamped = self._stream.stamp(command.trajectory)
            self._arm.move(stamped)
            self._at_rest = stamped.end
        if command.executed:
            self._arm.grip(command.gripper)
            self._report(command.executed)

    def _observe(self, now: int) -> Observation:
        return self._sensors.observe(now, self.episode.info.instruction, self._cameras)

    def _keep(self, step: int, observation: Observation) -> None:
        if step != self._boundary_step:
            self._boundary_step = step
            self._report(Boundary(step, observation.state, observation.images))
