"""Whether the merged joint states tell the same as the driver's own measurements."""

from collections.abc import Sequence
from time import monotonic

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from pav_core.arm.live.peers import false_joint
from pav_core.arm.robot.evidence import POSE_TOLERANCE, Agreement
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import Profile

_LAG = 4
"""Updates, at 20 Hz, by which the merged topic may trail."""
_PATIENCE = 0.5
"""s for which it may then be false, with the arm braked: it repeats old angles while its source pauses."""


class JointTopic:
    def __init__(self, node: Node, topic: str, names: Sequence[str]) -> None:
        self._names = names
        self._mailbox = Mailbox(node, JointState, topic, qos_profile_sensor_data)

    def take(self) -> list[Floats]:
        """The named joints' positions in each waiting message that has them all."""
        messages = [
            dict(zip(joints.name, joints.position, strict=False)) for joints, _ in self._mailbox.take()
        ]
        return [
            np.array([told[name] for name in self._names])
            for told in messages
            if told.keys() >= {*self._names}
        ]


class ArmJoints:
    """joint_state_publisher stamps default angles, or the last ones, anew when its source is silent."""

    def __init__(self, node: Node, profile: Profile) -> None:
        self._names = profile.file.joints
        self._merged = JointTopic(node, profile.joint_topic, self._names)
        self._agreement = Agreement(POSE_TOLERANCE, _LAG)
        self._true_at = monotonic()

    @property
    def false_for(self) -> float:
        """s for which the merged topic has been found false."""
        return monotonic() - self._true_at if self._agreement.difference else 0.0

    def update(self, measured: Sequence[float]) -> None:
        """`measured` is what the driver has reported since the last call, if anything."""
        merged = self._merged.take()
        if len(measured) == len(self._names):
            self._agreement.compare(np.array(measured), merged)
        if not self._agreement.difference:
            self._true_at = monotonic()

    def fault(self) -> PavError | None:
        if not (difference := self._agreement.difference) or self.false_for < _PATIENCE:
            return None
        return false_joint(self._names[difference[0]], *difference[1:])
