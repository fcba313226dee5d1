"""One goal of /pav/home."""

from pav_core.arm.motion.homing import Homing
from pav_core.records.episode import Outcome
from pav_core.records.errors import ErrorCode, PavError
from pav_msgs.action import Home
from pav_ros.executor.goal import Goal


class HomeGoal(Goal):
    def try_start(self, now: int) -> None:
        parts, settings = self._parts, self._parts.settings
        if settings.dry_run:
            raise PavError(
                "A dry run does not move the arm home",
                "Start the executor without dry_run",
                ErrorCode.INVALID_GOAL,
            )
        if self._is_ready(now):
            home = settings.home_of(parts.safety.robot)
            parts.arm.begin()
            self._homing = Homing(home, parts.safety, parts.sensors, parts.arm, now, settings.control_rate)
            self.started = True

    def poll(self, now: int) -> None:
        self._homing.poll(now)
        self._supervisor.check(now)

    def tick(self, now: int) -> None:
        self.poll(now)
        self._homing.tick(now, wait=self._supervisor.must_wait(now))
        self.handle.publish_feedback(Home.Feedback(distance=self._homing.distance))
        if self._homing.is_over:
            self.end("success", "at the home pose", now)

    def end(self, outcome: Outcome, reason: str, now: int, code: ErrorCode = ErrorCode.CANCELLED) -> None:
        if outcome == "aborted":
            self._parts.logger.error(f"Homing stopped: {reason}")
        self._settle(
            Home.Result(success=outcome == "success", reason=reason), code, aborted=outcome == "aborted"
        )
