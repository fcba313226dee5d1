"""The gripper's width, and whether the merged joint states tell the same."""

import math
from time import monotonic

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from pav_core.records.errors import PavError
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import Profile

_TOLERANCE = 0.02
"""m."""
_LAG = 1.0
"""s by which the merged topic may trail."""


class Fingers:
    """joint_state_publisher gives zeros, which mean closed, for a gripper whose topic it has misnamed."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._joint = profile.robot.finger_joint
        self._topics = profile.name(profile.gripper, "joint_states"), profile.joint_topic
        self._mailboxes = [
            Mailbox(node, JointState, topic, qos_profile_sensor_data) for topic in self._topics
        ]
        self._widths = [math.nan, math.nan]
        self._agreed_at = -math.inf

    @property
    def width(self) -> float:
        """m, as the gripper reports it; NaN until it has."""
        return self._widths[0]

    def update(self) -> None:
        for index, mailbox in enumerate(self._mailboxes):
            for joints, _ in mailbox.take():
                positions = dict(zip(joints.name, joints.position, strict=False))
                if self._joint in positions:
                    self._widths[index] = 2 * positions[self._joint]
        if abs(self._widths[0] - self._widths[1]) <= _TOLERANCE:
            self._agreed_at = monotonic()

    def fault(self) -> PavError | None:
        (own, merged), (own_topic, merged_topic) = self._widths, self._topics
        if abs(own - merged) > _TOLERANCE and monotonic() - self._agreed_at > _LAG:
            return PavError(
                f"The gripper is {own:.3f} m wide, but {merged_topic} says {merged:.3f} m",
                f"Put {own_topic} into the source_list of the driver's joint_state_publisher",
            )
        return None
