"""The gripper's width, and whether the merged joint states tell the same."""

import math

import numpy as np
from rclpy.node import Node

from pav_core.arm.robot.evidence import Agreement
from pav_core.records.errors import ErrorCode, PavError
from pav_ros.bridge.joints import JointTopic
from pav_ros.common.profiles import Profile

_TOLERANCE = 0.02
"""m."""
_LAG = 20
"""Updates, at 20 Hz, by which the merged topic may trail."""


class Fingers:
    """joint_state_publisher gives zeros, which mean closed, for a gripper whose topic it has misnamed."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._topics = profile.name(profile.gripper, "joint_states"), profile.joint_topic
        self._joint = profile.file.hand.joint
        self._own, self._merged = (JointTopic(node, topic, [self._joint]) for topic in self._topics)
        # franka_ros2 3.4 leaves `arm_prefix` out of the gripper's own names, so they are never merged.
        plain = self._joint.removeprefix(profile.arm_prefix)
        self._unprefixed = JointTopic(node, self._topics[0], [plain]) if profile.arm_prefix else None
        self._width = math.nan
        self._agreement = Agreement(_TOLERANCE, _LAG)

    @property
    def width(self) -> float:
        """m, as the gripper reports it; NaN until it has."""
        return self._width

    def update(self) -> None:
        for finger in self._own.take() + (self._unprefixed.take() if self._unprefixed else []):
            self._width = 2 * float(finger[0])
        merged = [2 * finger for finger in self._merged.take()]
        if math.isfinite(self._width):
            self._agreement.compare(np.array([self._width]), merged)

    def fault(self) -> PavError | None:
        if not (difference := self._agreement.difference):
            return None
        (_, own, merged), (own_topic, merged_topic) = difference, self._topics
        return PavError(
            f"The gripper is {own:.3f} m wide, but {merged_topic} says {merged:.3f} m",
            f"Put {own_topic} into the source_list of the driver's joint_state_publisher, "
            f"and have it name {self._joint}",
            ErrorCode.JOINTS_FALSE,
        )
