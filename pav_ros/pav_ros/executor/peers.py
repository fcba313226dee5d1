"""The nodes that the executor can do without: the bridge, the recorder, and whatever judges the task.

Once the bridge or the recorder has been heard, its silence is a fault.
"""

import time
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from pav_core.records.episode import LABELLED, Outcome
from pav_core.records.errors import PavError
from pav_core.rollouts.messages import STATUS_TOPIC
from pav_msgs.msg import RecorderStatus, RobotStatus, Verdict
from pav_msgs.srv import ResetScene
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.running import nanoseconds

RECORDER_SILENCE = 5.0
JUDGE_SILENCE = 2.0
_READING_PERIOD = 0.25
"""All in s."""


class _Latest:
    """A topic's newest message."""

    def __init__(self, node: Node, kind: type, topic: str, **qos: Any) -> None:
        self._message: Any = None
        self._heard = 0.0
        self._node = node
        self._topic = topic
        self._mailbox = Mailbox(node, kind, topic, QoSProfile(depth=1, **qos))
        node.create_timer(_READING_PERIOD, self._read, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @property
    def message(self) -> Any:
        self._read()
        return self._message

    @property
    def silence(self) -> float:
        """s since the newest message."""
        return time.monotonic() - self._heard

    def expect(self, sender: str) -> None:
        """Raise while a publisher is known and has not been heard, as when all nodes start together."""
        if not self.message and self._node.get_publishers_info_by_topic(self._topic):
            raise PavError(f"The {sender} has sent nothing on {self._topic}", "See its log")

    def _read(self) -> None:
        for message, _ in self._mailbox.take():
            self._message, self._heard = message, time.monotonic()


class Bridge:
    def __init__(self, node: Node, max_silence: float) -> None:
        self._status = _Latest(node, RobotStatus, "/pav/robot_status")
        self._max_silence = max_silence

    def check_ready(self) -> None:
        self._status.expect("bridge")
        self.check()

    def check(self) -> None:
        if not (status := self._status.message):
            return
        if (silence := self._status.silence) > self._max_silence:
            raise PavError(f"franka_bridge has been silent for {silence:.1f} s", "Start it again")
        if not status.ready:
            raise PavError(status.cause, status.remedy)


class Recorder:
    def __init__(self, node: Node) -> None:
        self._status = _Latest(
            node, RecorderStatus, STATUS_TOPIC, durability=DurabilityPolicy.TRANSIENT_LOCAL
        )

    def check_ready(self, *, subscribed: bool) -> None:
        self._status.expect("recorder")
        if not (status := self._status.message):
            return
        self._check_alive()
        if not status.ready:
            raise _relayed(status.reason)
        if not subscribed:
            raise PavError("The recorder has not subscribed to the episode's topics", "See its log")

    def check(self, episode_id: str) -> None:
        if not (status := self._status.message):
            return
        self._check_alive()
        if status.episode_id == episode_id and status.state == RecorderStatus.FAILED:
            raise _relayed(status.fault)

    def _check_alive(self) -> None:
        if (silence := self._status.silence) > RECORDER_SILENCE:
            raise PavError(
                f"The recorder has been silent for {silence:.0f} s",
                "Start it again, or restart the executor to run without it",
            )


class Judge:
    """The simulator, or a detector. A verdict counts if it is stamped at `since` (ns) or later."""

    def __init__(self, node: Node) -> None:
        self._verdicts = _Latest(node, Verdict, "/pav/verdict", reliability=ReliabilityPolicy.BEST_EFFORT)
        self.scenes = node.create_client(ResetScene, "/pav/reset_scene")
        """Only a simulator serves this."""

    @property
    def is_present(self) -> bool:
        return bool(self._verdicts.message) and self._verdicts.silence <= JUDGE_SILENCE

    @property
    def initial_state_id(self) -> str:
        return str(self._verdicts.message.initial_state_id) if self.is_present else ""

    def has_looked(self, since: int) -> bool:
        if not self.is_present:
            return False
        return not 0 < nanoseconds(self._verdicts.message.header.stamp) < since

    def verdict(self, since: int) -> tuple[Outcome, str] | None:
        if not self.has_looked(since):
            return None
        message = self._verdicts.message
        if not (said := message.outcome.strip().lower()):
            return None
        for outcome in LABELLED:
            if said == outcome:
                return outcome, message.reason
        raise PavError(f"/pav/verdict says {said[:40]!r}", "Send success, failure or an empty outcome")


def _relayed(line: str) -> PavError:
    """The recorder's line holds the cause and then the remedy."""
    cause, _, remedy = line.rpartition(". ")
    return PavError(f"The recorder: {cause or remedy}", remedy if cause else "See its log")
