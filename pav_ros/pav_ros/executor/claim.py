"""The executor's claim to be the only one in its ROS domain."""

import os
import socket
import struct
import time

from rclpy.node import Node

from pav_core.arm.live.peers import check_first_executor, other_executor
from pav_msgs.msg import ExecutorStatus
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED, Executors
from pav_ros.executor.outputs import TARGET_TOPIC

_GRAPH_LAG = 2.0
"""s."""


class Claim:
    def __init__(self, node: Node, *, simulated: bool, loading: str) -> None:
        """Tell the domain that this executor is loading."""
        self._node = node
        self._lock = _lock_domain(node.context.get_domain_id())
        self._status = ExecutorStatus(
            state=ExecutorStatus.LOADING,
            loading=loading,
            process=_name(os.getpid()),
            started=time.time_ns(),
            command_topic=node.resolve_topic_name(TARGET_TOPIC),
            simulated=simulated,
        )
        self._heard: list[tuple[float, ExecutorStatus]] = []
        self._executors = Executors(node)
        self._publisher = node.create_publisher(ExecutorStatus, EXECUTOR_TOPIC, LATCHED)
        self._publisher.publish(self._status)

    def check(self) -> None:
        """Raise if another executor came first. Call it again and again, since discovery can be slow."""
        now = time.monotonic()
        others = [other for other in self._executors.news() if other.process != self._status.process]
        self._heard += [(now, other) for other in others]
        if self._node.count_publishers(EXECUTOR_TOPIC) > 1:
            for _, other in self._heard:
                check_first_executor(self._status, other)
        else:  # They have ended since they spoke, or the graph does not show them yet.
            self._heard = [(when, other) for when, other in self._heard if now - when < _GRAPH_LAG]

    def set_ready(self) -> None:
        self._status.state, self._status.loading = ExecutorStatus.READY, ""
        self._publisher.publish(self._status)

    def release(self) -> None:
        self._lock.close()


def _lock_domain(domain: int) -> socket.socket:
    """On one computer, a name that ends with its process settles the matter sooner than discovery can."""
    address, lock = f"\0pav-executor-{domain}", socket.socket(socket.AF_UNIX)
    try:
        lock.bind(address)
    except OSError:
        with lock:
            lock.setblocking(False)
            lock.connect_ex(address)
            (holder,) = struct.unpack("i", lock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
        raise other_executor(_name(holder) if holder else "on this computer") from None
    lock.listen()
    return lock


def _name(process: int) -> str:
    return f"process {process} on {socket.gethostname()}"
