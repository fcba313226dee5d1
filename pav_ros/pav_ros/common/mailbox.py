"""A subscription that is read on demand."""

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
            yield taken[0], taken[1]["source_timestamp"] * 1e-9
