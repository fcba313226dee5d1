"""One goal of /pav/execute_task. It logs no selector and no horizon, since a comparison hides them."""

import secrets
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from rclpy.action.server import ServerGoalHandle

from pav_core.arm.live.deployment import learns
from pav_core.arm.live.driver import LiveDriver
from pav_core.arm.live.request import MAX_TEXT_LENGTH, Request, check_length, choose_seed
from pav_core.arm.robot.recorded import describe
from pav_core.control.selectors.base import Selector
from pav_core.policies.base import PolicyInfo
from pav_core.policies.contexts import source_for
from pav_core.records.episode import EpisodeInfo, Outcome
from pav_core.records.errors import ErrorCode, PavError
from pav_msgs.action import ExecuteTask
from pav_msgs.srv import ResetScene
from pav_ros.common.running import nanoseconds
from pav_ros.executor.goal import Goal, Parts


class EpisodeGoal(Goal):
    def __init__(self, parts: Parts, handle: ServerGoalHandle, now: int) -> None:
        super().__init__(parts, handle, now)
        self._id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self._request: Request | None = None
        self._selector: Future[Selector] | None = None
        self._assignment: Future[tuple[Selector, EpisodeInfo]] | None = None
        self._preparation: Future[None] | None = None
        self._new_scene: Any = None

    def try_start(self, now: int) -> None:
        """Open the selector, then have it assign the episode. Both may read files, so neither runs here."""
        parts = self._parts
        request = self._request = self._request or self._read_request()
        if not self._selector:
            # `learn` must find the last episode's bag, with its label.
            is_learning = learns(request.selector)
            if is_learning and not self._passes(parts.recorder.settled_folder):
                return
            rollouts = parts.recorder.settled_folder() if is_learning else None
            self._selector = parts.worker.submit(
                partial(parts.deployment.selector, request.selector, rollouts)
            )
        if not (self._assignment or self._selector).done():  # Connecting has a deadline of its own.
            self._restart_deadline()
            return
        opened, policy = self._selector.result(), parts.deployment.policy()
        if not self._is_ready(now, policy.info.cameras):
            return
        if not self._assignment:
            info = self._describe(request, policy.info, opened)
            self._assignment = parts.worker.submit(partial(parts.deployment.assign, opened, info))
            return
        selector, info = self._assignment.result()
        parts.arm.begin()
        self._live = LiveDriver(
            info,
            policy,
            selector,
            parts.safety,
            sensors=parts.sensors,
            arm=parts.arm,
            report=partial(parts.record.add, self._id),
            submit=parts.worker.submit,
            now=now,
            prefetch=parts.settings.prefetch,
        )
        parts.record.start(info, is_dry_run=parts.safety.dry_run)
        parts.logger.info(f"Episode {self._id} started: {info.instruction!r}")
        self.started = True

    def poll(self, now: int) -> None:
        if self._goes_on(now):
            self._live.poll(now)

    def tick(self, now: int) -> None:
        if self._goes_on(now):
            self._live.tick(now, wait=self._supervisor.must_wait(now, self._live.cameras))
            if self._live.horizon:
                step, horizon = self._live.loop.step, self._live.horizon
                self.handle.publish_feedback(ExecuteTask.Feedback(step=step, horizon=horizon))

    def waiting_time(self, now: int) -> float:
        asked_at = self._live.asked_at if self.started else None
        return 0.0 if asked_at is None else (now - asked_at) / 1e9

    @property
    def asks_next(self) -> bool:
        return self.started and self._live.asks_next

    def next_grip(self, now: int) -> int | None:
        return self._live.next_grip(now) if self.started else None

    def send_grips(self, now: int) -> None:
        if self.started:
            self._live.send_grips(now)

    def prepare_query(self) -> None:
        if not self._preparation or self._preparation.done():
            self._preparation = self._parts.worker.submit(self._live.prepare, quietly=True)

    def end(self, outcome: Outcome, reason: str, now: int, code: ErrorCode = ErrorCode.CANCELLED) -> None:
        parts = self._parts
        result = ExecuteTask.Result(episode_id=self._id)
        steps = self._live.loop.step if self.started else 0
        outcome, reason = self._supervisor.settle(outcome, reason[: 2 * MAX_TEXT_LENGTH], steps)
        if self.started:
            if outcome != "aborted":
                self._live.keep_last_look(now)
            self._live.flush()
            counts = parts.record.end(self._live.loop.info, outcome, reason)
            result.steps, result.queries = counts.steps, counts.decisions
        parts.deployment.abandon()
        if outcome == "aborted":
            parts.logger.error(f"Episode {self._id} aborted after {result.steps} steps: {reason}")
        else:
            parts.logger.info(f"Episode {self._id}: {outcome} after {result.steps} steps ({reason})")
        result.outcome, result.reason = outcome, reason
        self._settle(result, code, aborted=outcome == "aborted")

    def _read_request(self) -> Request:
        asked = self.handle.request
        check_length("initial_state_id", asked.initial_state_id)
        self._seed = choose_seed(asked.seed)
        request = Request(asked.task, asked.instruction, asked.selector, asked.max_steps)
        self._parts.deployment.abandon()  # The last episode's query may have started only after its end.
        return request.completed(self._parts.settings.default_request)

    def _describe(self, request: Request, policy: PolicyInfo, selector: Selector) -> EpisodeInfo:
        parts, settings, box = self._parts, self._parts.settings, self._parts.safety.limits.workspace
        return EpisodeInfo(
            episode_id=self._id,
            task=request.task,
            instruction=request.instruction,
            selector=request.selector,
            max_steps=request.max_steps,
            seed=self._seed,
            initial_state_id=self.handle.request.initial_state_id or parts.judge.initial_state_id or self._id,
            policy_fingerprint=policy.fingerprint,
            action_space=policy.action_space,
            robot=parts.safety.robot.name,
            robot_description=describe(parts.safety.robot, box.corners if box.is_bounded else None),
            control_rate=settings.control_rate,
            stride=selector.stride,
            speed_scale=settings.speed_scale,
            prefetch=settings.prefetch.lead,
            joining=settings.prefetch.joining,
            baseline=getattr(selector, "baseline", 0) or parts.deployment.baseline,
            context_source=source_for(policy) if learns(request.selector) else selector.needs.context_source,
        )

    def _goes_on(self, now: int) -> bool:
        """Hear the other nodes, and end the episode if it is decided."""
        parts = self._parts
        parts.recorder.check(self._id)
        self._supervisor.check(now)
        if verdict := parts.judge.verdict(self._supervisor.since):
            self.end(*verdict, now, ErrorCode.SCENE_NOT_READY)
        elif self._live.is_over(now):
            self.end(*parts.judge.out_of_steps(self._live.loop.info.max_steps), now)
        return not self.result.done()

    def _check_ready(self, now: int, cameras: tuple[str, ...]) -> None:
        parts, supervisor = self._parts, self._supervisor
        if self._new_scene:
            if not self._new_scene.done():
                raise PavError(
                    "The simulator has not set up a new scene", "See its log", ErrorCode.SCENE_NOT_READY
                )
            supervisor.since = max(supervisor.since, nanoseconds(self._new_scene.result().stamp))
        super()._check_ready(now, cameras)
        parts.recorder.check_ready(subscribed=parts.record.all_heard)
        if (
            not self._new_scene
            and parts.judge.verdict(supervisor.since)
            and parts.judge.scenes.service_is_ready()
        ):
            self._new_scene = parts.judge.scenes.call_async(ResetScene.Request(seed=self._seed))
            self._restart_deadline()
            raise PavError(
                "The simulator is setting up a new scene", "See its log", ErrorCode.SCENE_NOT_READY
            )
        parts.judge.check_ready(supervisor.since)
