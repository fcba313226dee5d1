"""What an episode and a homing run have in common: each waits until it may start, and then ticks."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.action.server import ServerGoalHandle
from rclpy.impl.rcutils_logger import RcutilsLogger
from rclpy.task import Future

from pav_core.arm.live.deployment import Deployment
from pav_core.arm.live.peers import Operator
from pav_core.arm.live.supervisor import Supervisor
from pav_core.arm.motion.safety import Safety
from pav_core.arm.robot.sensors import OVERDUE_SHARE, Sensors
from pav_core.control.background import Worker
from pav_core.records.episode import Outcome
from pav_core.records.errors import ErrorCode, PavError
from pav_ros.executor.outputs import ArmTopics, RecordTopics
from pav_ros.executor.peers import Bridge, Heartbeats, Judge, Recorder
from pav_ros.executor.settings import ExecutorSettings


@dataclass(frozen=True)
class Parts:
    settings: ExecutorSettings
    logger: RcutilsLogger
    safety: Safety
    sensors: Sensors
    deployment: Deployment
    worker: Worker
    arm: ArmTopics
    record: RecordTopics
    bridge: Bridge
    recorder: Recorder
    judge: Judge
    heartbeats: Heartbeats | None = None
    on_system_clock: bool = True


class Goal(ABC):
    """Times are in ns on the node's clock. A method that raises leads to `end("aborted", ...)`."""

    def __init__(self, parts: Parts, handle: ServerGoalHandle, now: int) -> None:
        self.handle = handle
        self.result = Future()
        self.started = False
        self._parts = parts
        heartbeats = parts.heartbeats and parts.heartbeats.follow(bytes(handle.goal_id.uuid))
        self._supervisor = Supervisor(
            parts.safety,
            parts.sensors,
            lambda: parts.arm.last_sent,
            bridge=parts.bridge,
            operator=Operator(heartbeats, OVERDUE_SHARE * parts.settings.max_joint_age),
            check_master=parts.arm.check_master,
            now=now,
            on_system_clock=parts.on_system_clock,
        )
        self._restart_deadline()

    @abstractmethod
    def try_start(self, now: int) -> None:
        """Set `started` if all is ready."""

    @abstractmethod
    def poll(self, now: int) -> None:
        """Called between the ticks of a started goal."""

    @abstractmethod
    def tick(self, now: int) -> None: ...

    @abstractmethod
    def end(self, outcome: Outcome, reason: str, now: int, code: ErrorCode = ErrorCode.CANCELLED) -> None:
        """`code` counts only if the goal turns out aborted."""

    def waiting_time(self, now: int) -> float:
        """s for which the arm has been waiting for the policy."""
        return 0.0

    @property
    def asks_next(self) -> bool:
        """Whether the next tick queries the policy."""
        return False

    def next_grip(self, now: int) -> int | None:
        """When `send_grips` is next due, if a target for the hand is waiting."""
        return None

    def send_grips(self, now: int) -> None:  # noqa: B027 (homing opens the hand at once)
        """Send the hand's targets that are due."""

    def prepare_query(self) -> None:  # noqa: B027 (homing makes no query)
        """Get the newest frames ready for it."""

    def _check_ready(self, now: int, cameras: tuple[str, ...]) -> None:
        self._supervisor.check_start(now, cameras)

    def _is_ready(self, now: int, cameras: tuple[str, ...] = ()) -> bool:
        self._parts.settings.require_table()
        return self._passes(partial(self._check_ready, now, cameras))

    def _passes(self, check: Callable[[], object]) -> bool:
        """What is amiss is waited for until the deadline, and then raised."""
        try:
            check()
        except PavError:
            if time.monotonic() > self._deadline:
                raise
            return False
        return True

    def _restart_deadline(self) -> None:
        self._deadline = time.monotonic() + self._parts.settings.start_timeout

    def _settle(self, result: Any, code: ErrorCode, *, aborted: bool) -> None:
        result.error_code = int(code if aborted else ErrorCode.NONE)
        if self.handle.is_cancel_requested:
            self.handle.canceled()
        elif aborted:
            self.handle.abort()
        else:
            self.handle.succeed()
        self.result.set_result(result)
