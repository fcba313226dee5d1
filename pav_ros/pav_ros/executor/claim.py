"""The executor's claim to be the only one in its ROS domain."""

import os
import socket
import time

from rclpy.node import Node

from pav_core.execution.peers import check_first_executor
from pav_msgs.msg import ExecutorStatus
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED, Executors
from pav_ros.executor.outputs import TARGET_TOPIC

_GRAPH_LAG = 2.0
"""s."""


class Claim:
    def __init__(self, node: Node, *, simulated: bool, loading: str) -> None:
        """Tell the domain that this executor is loading."""
        self._node = node
        self._status = ExecutorStatus(
            state=ExecutorStatus.LOADING,
            loading=loading,
            process=f"process {os.getpid()} on {socket.gethostname()}",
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
