"""The cameras and the joints, as they come.

They are read on demand, so a tick always sees the newest messages, however long the node was held up.
"""

import time

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import Float64

from pav_core.arm.robot.controller_clock import ControllerClock
from pav_core.arm.robot.sensors import Sensors
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import find_profile
from pav_ros.common.running import full_topic_name, nanoseconds
from pav_ros.executor.settings import ExecutorSettings

_MATCHING_PERIOD = 0.25
# Deep enough that the arm's joints at 1 kHz do not crowd out the fingers' between two readings.
_JOINT_QOS = QoSProfile(depth=200, reliability=ReliabilityPolicy.BEST_EFFORT)
# Best effort matches a publisher of either kind, and never has it resend a frame that is already old.
_CAMERA_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class Inputs:
    def __init__(
        self, node: Node, settings: ExecutorSettings, sensors: Sensors, period: float = 0.005
    ) -> None:
        """Feeds `sensors`. `refresh` is called every `period` s."""
        self.sensors = sensors
        self._node = node
        self._topics = {
            camera: full_topic_name(node, topic) for camera, topic in settings.camera_topics().items()
        }
        self._scalings = None
        if not settings.dry_run and (topic := find_profile(settings).scaling_topic):
            sensors.clock, self._scalings = ControllerClock(topic), Mailbox(node, Float64, topic, _JOINT_QOS)
        self._cameras: dict[str, Mailbox] = {}
        self._frames_read = 0.0
        self._joints = Mailbox(node, JointState, "/joint_states", _JOINT_QOS)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(period, self.refresh, clock=steady)
        node.create_timer(_MATCHING_PERIOD, self._match_cameras, clock=steady)
        self._match_cameras()

    def refresh(self, spare: float = 0.0) -> None:
        """Hand the waiting messages to `sensors`. Frames are left if read in the last `spare` s."""
        now = self._node.get_clock().now().nanoseconds
        for joints, _ in self._joints.take():
            came = self._arrival(self._joints, now)
            self.sensors.measure(joints.name, joints.position, nanoseconds(joints.header.stamp), came)
        if self._scalings:
            for scaling, _ in self._scalings.take():
                self.sensors.clock.tell(scaling.data, self._arrival(self._scalings, now))
        if time.monotonic() - self._frames_read < spare:
            return
        self._frames_read = time.monotonic()
        for camera, mailbox in self._cameras.items():
            for frame, _ in mailbox.take():
                self.sensors.see(camera, frame, nanoseconds(frame.header.stamp), self._arrival(mailbox, now))
                break  # A camera that is faster than this node must not keep it here.

    def _arrival(self, mailbox: Mailbox, now: int) -> int:
        """The middleware's times are the system's, and say nothing about a simulated clock."""
        return now if self._node.get_clock().ros_time_is_active else now - round(mailbox.waited * 1e9)

    def _match_cameras(self) -> None:
        """Subscribe to each camera once its publisher shows whether it is compressed, and count those."""
        for camera, topic in self._topics.items():
            self.sensors.publishers[camera] = self._node.count_publishers(
                self._node.resolve_topic_name(topic)
            )
            if camera not in self._cameras and (publishers := self._node.get_publishers_info_by_topic(topic)):
                kind = CompressedImage if publishers[0].topic_type.endswith("/CompressedImage") else Image
                self._cameras[camera] = Mailbox(self._node, kind, topic, _CAMERA_QOS)
