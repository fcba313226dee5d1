"""What an episode and a homing run have in common: each waits until it may start, and then ticks."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from rclpy.action.server import ServerGoalHandle
from rclpy.impl.rcutils_logger import RcutilsLogger
from rclpy.task import Future

from pav_core.execution.background import Worker
from pav_core.execution.deployment import Deployment
from pav_core.motion.safety import Safety
from pav_core.records.episode import Outcome
from pav_core.records.errors import PavError
from pav_core.robot.sensors import Sensors
from pav_ros.executor.outputs import ArmTopics, RecordTopics
from pav_ros.executor.peers import Bridge, Judge, Recorder
from pav_ros.executor.settings import ExecutorSettings

_LONGEST_STOP = 10**9
"""ns. A last trajectory that seems to end later than this was stamped before the clock was set back."""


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


class Goal(ABC):
    """Times are in ns on the node's clock. A method that raises leads to `end("aborted", ...)`."""

    def __init__(self, parts: Parts, handle: ServerGoalHandle, now: int) -> None:
        self.handle = handle
        self.result = Future()
        self.started = False
        self._parts = parts
        self._since = min(max(now, parts.arm.at_rest), now + _LONGEST_STOP)
        """Readings from before this time may show the arm still moving, or the last scene."""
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
    def end(self, outcome: Outcome, reason: str, now: int) -> None: ...

    def waiting_time(self, now: int) -> float:
        """s for which the arm has been waiting for the policy."""
        return 0.0

    def _check_ready(self, now: int, cameras: tuple[str, ...]) -> None:
        parts = self._parts
        if now == 0:
            raise PavError("use_sim_time is set and no /clock has come", "Start the simulator, or unset it")
        parts.sensors.state(now, cameras)
        if not parts.safety.dry_run:
            parts.bridge.check_ready()
        if not parts.sensors.all_since(self._since, cameras):
            raise PavError("No new readings have come since the goal", "Check the drivers and the clock")

    def _is_ready(self, now: int, cameras: tuple[str, ...] = ()) -> bool:
        """What is amiss is waited for until the deadline, and then raised."""
        try:
            self._check_ready(now, cameras)
        except PavError:
            if time.monotonic() > self._deadline:
                raise
            return False
        return True

    def _restart_deadline(self) -> None:
        self._deadline = time.monotonic() + self._parts.settings.start_timeout

    def _settle(self, result: Any, *, aborted: bool) -> None:
        if self.handle.is_cancel_requested:
            self.handle.canceled()
        elif aborted:
            self.handle.abort()
        else:
            self.handle.succeed()
        self.result.set_result(result)
