"""A subscription that is read on demand."""

import time
from collections.abc import Iterator
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _NeverRuns(CallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Mailbox:
    """Messages wait in DDS and wake nobody. With depth 1, a 1 kHz topic costs only what is taken from it."""

    def __init__(self, node: Node, kind: Any, topic: str, qos: QoSProfile | int) -> None:
        self.waited = 0.0
        """s for which the message last taken had been here; 0 if the middleware does not say."""
        self._kind = kind
        self._subscription = node.create_subscription(
            kind, topic, lambda message: None, qos, callback_group=_NeverRuns()
        )

    def take(self) -> Iterator[tuple[Any, float]]:
        """The waiting messages, oldest first, each with the system time in s at which it was sent."""
        while True:
            with self._subscription.handle:
                taken = self._subscription.handle.take_message(self._kind, False)
            if taken is None:
                return
            message, times = taken
            received = times.get("received_timestamp")
            self.waited = max(time.time_ns() - received, 0) * 1e-9 if received else 0.0
            yield message, times["source_timestamp"] * 1e-9
