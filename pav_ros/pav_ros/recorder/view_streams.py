"""The topics that the recorder keeps for a replay: cameras, joints, markers and the robot's model."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks

from pav_core.rollouts.messages import header_stamp
from pav_core.rollouts.recorder import Recorder
from pav_core.rollouts.storage import RawMessage
from pav_core.rollouts.views import Throttle
from pav_core.rollouts.writer import LATCHED_TOPICS
from pav_ros.common.running import full_topic_name

# Best effort matches every publisher, and can never hold one up.
_STREAM_QOS = QoSProfile(depth=60, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATCHED_QOS = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_DISCOVERY_PERIOD = 0.25


class ViewStreams:
    """Subscribes to each topic once it appears, since only then is its type known."""

    def __init__(
        self,
        node: Node,
        recorder: Recorder,
        cameras: Iterable[str],
        rate: float,
        others: Iterable[str],
        width: int = 0,
    ) -> None:
        self._width = width
        self._node = node
        self._recorder = recorder
        throttles: dict[str, Throttle | None] = dict.fromkeys(others)
        throttles |= {topic: Throttle(rate) for topic in cameras if rate}
        named = {full_topic_name(node, topic): throttle for topic, throttle in throttles.items() if topic}
        # A remapped topic keeps its usual name in the bag, where the RViz layout looks for it.
        self._awaited = {node.resolve_topic_name(name): (name, throttle) for name, throttle in named.items()}
        node.create_timer(_DISCOVERY_PERIOD, self._discover, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _discover(self) -> None:
        for name, type_names in self._node.get_topic_names_and_types():
            if name in self._awaited:
                self._subscribe(type_names[0], *self._awaited.pop(name))

    def _subscribe(self, type_name: str, topic: str, throttle: Throttle | None) -> None:
        module, _, name = type_name.replace("/", ".").rpartition(".")
        try:
            kind = getattr(import_module(module), name)
        except (ImportError, AttributeError):
            self._node.get_logger().warning(f"Cannot record {topic}: {type_name} is not installed")
            return
        latched, width = topic in LATCHED_TOPICS, self._width if throttle else 0

        def on_message(data: bytes) -> None:
            if throttle is None or throttle.passes(header_stamp(data)):
                now = self._node.get_clock().now().nanoseconds
                self._recorder.put_view(RawMessage(topic, type_name, now, data), latched=latched, width=width)

        def on_loss(event: Any) -> None:
            self._recorder.count_lost(topic, event.total_count_change)

        self._node.create_subscription(
            kind,
            topic,
            on_message,
            _LATCHED_QOS if latched else _STREAM_QOS,
            raw=True,
            event_callbacks=SubscriptionEventCallbacks(message_lost=on_loss),
        )
