"""Subscriptions to the cameras and the joints, as they come."""

from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image, JointState

from pav_core.errors import PavError
from pav_core.execution.observation import CAMERAS
from pav_core.execution.robots import ROBOTS
from pav_core.execution.sensors import Sensors
from pav_ros.executor_settings import ExecutorSettings
from pav_ros.running import nanoseconds

_MATCHING_PERIOD = 0.25


class Inputs:
    def __init__(self, node: Node, settings: ExecutorSettings) -> None:
        self.sensors = Sensors(ROBOTS[settings.robot], settings)
        self._node = node
        self._topics = {camera: getattr(settings, f"{camera}_camera") for camera in CAMERAS}
        self._subscriptions: dict[str, Subscription] = {}
        # Deep enough that a fast publisher of the arm's joints cannot crowd out a slow one of the fingers.
        joint_qos = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(JointState, "/joint_states", self._on_joints, joint_qos)
        node.create_timer(
            _MATCHING_PERIOD, self._match_cameras, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        try:
            self._match_cameras()
        except InvalidTopicNameException as error:
            raise PavError(str(error).partition("\n")[0], "Correct the cameras' topics") from None

    def _match_cameras(self) -> None:
        """Take each publisher's type and reliability: best effort matches any, but loses large frames."""
        for camera, topic in self._topics.items():
            if not (publishers := self._node.get_publishers_info_by_topic(topic)):
                continue
            kind = CompressedImage if publishers[0].topic_type.endswith("/CompressedImage") else Image
            reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
            reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            if old := self._subscriptions.get(camera):
                if (old.msg_type, old.qos_profile.reliability) == (kind, reliability):
                    continue
                self._node.destroy_subscription(old)
            self._subscriptions[camera] = self._node.create_subscription(
                kind, topic, partial(self._on_frame, camera), QoSProfile(depth=1, reliability=reliability)
            )

    def _on_frame(self, camera: str, message: Any) -> None:
        self.sensors.see(camera, message, nanoseconds(message.header.stamp), self._now())

    def _on_joints(self, message: JointState) -> None:
        self.sensors.measure(message.name, message.position, nanoseconds(message.header.stamp), self._now())

    def _now(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)
