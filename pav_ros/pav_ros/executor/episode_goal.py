"""One goal of /pav/execute_task. It logs no selector and no horizon, since a comparison hides them."""

import secrets
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from rclpy.action.server import ServerGoalHandle

from pav_core.envs.seeds import TRAINING
from pav_core.execution.live import LiveEpisode
from pav_core.execution.request import MAX_TEXT_LENGTH, Request, check_length
from pav_core.horizon.base import Selector
from pav_core.records.episode import DRY_RUN, LABELLED, EpisodeInfo, Outcome
from pav_core.records.errors import PavError
from pav_msgs.action import ExecuteTask
from pav_msgs.srv import ResetScene
from pav_ros.common.running import nanoseconds
from pav_ros.executor.goal import Goal, Parts


class EpisodeGoal(Goal):
    def __init__(self, parts: Parts, handle: ServerGoalHandle, now: int) -> None:
        super().__init__(parts, handle, now)
        self._id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self._seed = handle.request.seed if handle.request.seed >= 0 else secrets.choice(TRAINING)
        self._selector: Future[Selector] | None = None
        self._new_scene: Any = None

    def try_start(self, now: int) -> None:
        parts, asked = self._parts, self.handle.request
        if not self._selector:
            check_length("initial_state_id", asked.initial_state_id)
            if asked.seed >= 2**32:
                raise PavError(f"The seed is {asked.seed}", f"Give 0 to {2**32 - 1}, or -1 for a new one")
            request = Request(asked.task, asked.instruction, asked.selector, asked.max_steps)
            self._request = request.completed(parts.settings.default_request)
            parts.deployment.abandon()  # The last episode's query may have started only after its end.
            self._selector = parts.worker.submit(partial(parts.deployment.selector, self._request.selector))
        if not self._selector.done():  # Connecting has a deadline of its own.
            self._restart_deadline()
            return
        selector, policy = self._selector.result(), parts.deployment.policy()
        if not self._is_ready(now, policy.info.cameras):
            return
        info = EpisodeInfo(
            episode_id=self._id,
            task=self._request.task,
            instruction=self._request.instruction,
            selector=self._request.selector,
            max_steps=self._request.max_steps,
            seed=self._seed,
            initial_state_id=asked.initial_state_id or parts.judge.initial_state_id or self._id,
            policy_fingerprint=policy.info.fingerprint,
            action_space=policy.info.action_space,
            robot=parts.settings.robot,
            control_rate=parts.settings.control_rate,
            stride=selector.stride,
        )
        self._live = LiveEpisode(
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
        parts.record.start(info)
        parts.logger.info(f"Episode {self._id} started: {info.instruction!r}")
        self.started = True

    def poll(self, now: int) -> None:
        if self._goes_on(now):
            self._live.poll(now)

    def tick(self, now: int) -> None:
        if self._goes_on(now):
            self._live.tick(now)
            if self._live.horizon:
                step, horizon = self._live.episode.step, self._live.horizon
                self.handle.publish_feedback(ExecuteTask.Feedback(step=step, horizon=horizon))

    def waiting_time(self, now: int) -> float:
        asked_at = self._live.asked_at if self.started else None
        return 0.0 if asked_at is None else (now - asked_at) / 1e9

    def end(self, outcome: Outcome, reason: str, now: int) -> None:
        parts = self._parts
        result = ExecuteTask.Result(episode_id=self._id)
        reason = reason[: 2 * MAX_TEXT_LENGTH]
        if outcome != "aborted" and not (self.started and self._live.episode.step):
            outcome, reason = "aborted", f"ended before the first step: {reason}"
        if parts.safety.dry_run:  # Nothing moved, so nothing may be learned from it.
            outcome, reason = "unlabelled" if outcome in LABELLED else outcome, DRY_RUN + reason
        if self.started:
            if outcome != "aborted":
                self._live.keep_last_look(now)
            counts = parts.record.end(self._live.episode.info, outcome, reason)
            result.steps, result.queries = counts.steps, counts.decisions
        parts.deployment.abandon()
        if outcome == "aborted":
            parts.logger.error(f"Episode {self._id} aborted after {result.steps} steps: {reason}")
        else:
            parts.logger.info(f"Episode {self._id}: {outcome} after {result.steps} steps ({reason})")
        result.outcome, result.reason = outcome, reason
        self._settle(result, aborted=outcome == "aborted")

    def _goes_on(self, now: int) -> bool:
        """Hear the other nodes, and end the episode if it is decided."""
        parts, steps = self._parts, self._request.max_steps
        parts.recorder.check(self._id)
        if not parts.safety.dry_run:
            parts.bridge.check()
        if verdict := parts.judge.verdict(self._since):
            self.end(*verdict, now)
        elif self._live.is_over(now) and parts.judge.is_present:
            self.end("failure", f"not done after {steps} steps", now)
        elif self._live.is_over(now):
            self.end("unlabelled", f"all {steps} steps were executed", now)
        return not self.result.done()

    def _check_ready(self, now: int, cameras: tuple[str, ...]) -> None:
        parts = self._parts
        if self._new_scene:
            if not self._new_scene.done():
                raise PavError("The simulator has not set up a new scene", "See its log")
            self._since = max(self._since, nanoseconds(self._new_scene.result().stamp))
        super()._check_ready(now, cameras)
        parts.recorder.check_ready(subscribed=parts.record.all_heard)
        if parts.judge.is_present and not parts.judge.has_looked(self._since):
            raise PavError("The verdicts on /pav/verdict have old stamps", "Check their sender's clock")
        if verdict := parts.judge.verdict(self._since):
            if not self._new_scene and parts.judge.scenes.service_is_ready():
                self._new_scene = parts.judge.scenes.call_async(ResetScene.Request(seed=self._seed))
                self._restart_deadline()
            raise PavError(f"The scene is judged a {verdict[0]} already", "Reset the scene")
