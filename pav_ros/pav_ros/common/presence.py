"""The topics on which the executor and its clients show that they are there."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from pav_msgs.msg import ExecutorStatus, Heartbeat
from pav_ros.common.mailbox import Mailbox

EXECUTOR_TOPIC = "/pav/executor_status"
HEARTBEAT_TOPIC = "/pav/heartbeat"
BLIND_TOPIC = "/pav/blind"
"""Carries nothing. Episodes are blind while it has a publisher, so that none stays blind after a crash."""
SIMULATED = "/pav/simulated"
"""Where the executor of a simulated launch, and no other, offers its actions a second time."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_DISCOVERY_TIME = 0.5
_HEARTBEAT_PERIOD = 0.05
"""Both in s."""


class Executors:
    """Those in this domain, for a node that is starting. One that was killed earlier is never heard."""

    def __init__(self, node: Node) -> None:
        qos = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._statuses = Mailbox(node, ExecutorStatus, EXECUTOR_TOPIC, qos)
        self._all_heard_at = time.monotonic() + _DISCOVERY_TIME

    def news(self) -> list[ExecutorStatus]:
        """The newest status of each that has spoken since the last call. The first waits for discovery."""
        time.sleep(max(self._all_heard_at - time.monotonic(), 0))
        return list({status.process: status for status, _ in self._statuses.take()}.values())


@contextmanager
def beating(publisher: Publisher, heartbeat: Heartbeat) -> Iterator[None]:
    """From a thread, so that only the end or suspension of the process stops them."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_PERIOD):
            publisher.publish(heartbeat)

    publisher.publish(heartbeat)
    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
