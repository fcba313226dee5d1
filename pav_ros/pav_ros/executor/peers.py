"""The topics of the bridge, the recorder, whatever judges the task, and the tools that send goals."""

import time
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from pav_core.arm.live import peers
from pav_core.arm.robot.sensors import AgeLimits
from pav_core.records.errors import PavError
from pav_core.rollouts.messages import STATUS_TOPIC
from pav_msgs.msg import Heartbeat, RecorderStatus, RobotStatus, Verdict
from pav_msgs.srv import ResetScene
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.presence import HEARTBEAT_TOPIC

BRIDGE_TOPIC = "/pav/robot_status"
_READING_PERIOD = 0.25
"""s."""


class _Latest:
    """A topic's newest message."""

    def __init__(
        self, node: Node, kind: type, topic: str, depth: int = 1, needed: bool = False, **qos: Any
    ) -> None:
        self._needed = needed
        self._message: Any = None
        self._heard = 0.0
        self._node = node
        self._topic = topic
        self._mailbox = Mailbox(node, kind, topic, QoSProfile(depth=depth, **qos))

    @property
    def message(self) -> Any:
        self.read()
        return self._message

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard

    def expect(self, sender: str) -> None:
        if not self.message and (self._needed or self._node.get_publishers_info_by_topic(self._topic)):
            raise PavError(f"The {sender} has sent nothing on {self._topic}", "See its log")

    def read(self) -> None:
        for message, _ in self._mailbox.take():
            if self._counts(message):
                self._message, self._heard = message, time.monotonic() - self._mailbox.waited

    def kept_up(self) -> "_Latest":
        """Also read between goals, for a middleware that does not tell when a message came."""
        self._node.create_timer(_READING_PERIOD, self.read, clock=Clock(clock_type=ClockType.STEADY_TIME))
        return self

    def _counts(self, message: Any) -> bool:
        return True


class Heartbeats(_Latest):
    """Those for one goal at a time."""

    def __init__(self, node: Node) -> None:
        super().__init__(node, Heartbeat, HEARTBEAT_TOPIC, depth=50)
        self._goal_id = b""

    def follow(self, goal_id: bytes) -> "Heartbeats":
        self._goal_id, self._message = goal_id, None
        return self

    def _counts(self, message: Any) -> bool:
        return bytes(message.goal_id) == self._goal_id


class Bridge(peers.Bridge):
    def __init__(self, node: Node, limits: AgeLimits, *, needed: bool = False) -> None:
        super().__init__(_Latest(node, RobotStatus, BRIDGE_TOPIC, needed=needed).kept_up(), limits)


class Recorder(peers.Recorder):
    def __init__(self, node: Node, *, needed: bool = False) -> None:
        status = _Latest(
            node, RecorderStatus, STATUS_TOPIC, needed=needed, durability=DurabilityPolicy.TRANSIENT_LOCAL
        )
        super().__init__(status.kept_up())


class Judge(peers.Judge):
    def __init__(self, node: Node) -> None:
        super().__init__(
            _Latest(node, Verdict, "/pav/verdict", reliability=ReliabilityPolicy.BEST_EFFORT).kept_up()
        )
        self.scenes = node.create_client(ResetScene, "/pav/reset_scene")
        """Only a simulator serves this."""
