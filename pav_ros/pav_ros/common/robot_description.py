"""The robot, from its file and the URDF that its driver publishes."""

from collections.abc import Iterator
from time import monotonic

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from pav_core.arm.robot.description import Robot, build_robot
from pav_core.arm.robot.urdf import Urdf, parse_urdf
from pav_core.records.errors import PavError
from pav_ros.common.mailbox import Mailbox
from pav_ros.common.profiles import DriverSettings, find_profile
from pav_ros.common.running import INTERRUPTED

URDF_QOS = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
URDF_DEADLINE = 30.0
_NOTICE = 3.0
_FURTHER_URDFS = 2.0
"""For which another is awaited after the first, as a hand with a driver of its own publishes one too."""
_POLL = 0.02
"""All in s."""


def find_robot(node: Node, settings: DriverSettings, seconds: float = URDF_DEADLINE) -> Robot:
    """Waits for the driver's URDF, unless a file is named."""
    if robot := settings.load_robot():
        return robot
    profile, faults = find_profile(settings), []
    for urdf in published_urdfs(node, profile.urdf_topic, seconds):
        try:
            return build_robot(profile.file, urdf)
        except PavError as error:
            faults.append((len(urdf.joints), error))
    raise max(faults, key=lambda fault: fault[0])[1]


def published_urdfs(node: Node, topic: str, seconds: float) -> Iterator[Urdf]:
    """At least one, or else it raises."""
    mailbox, start, has_come = Mailbox(node, String, topic, URDF_QOS), monotonic(), False
    deadline = start + seconds
    while monotonic() < deadline:
        for message, _ in mailbox.take():
            has_come, deadline = True, min(deadline, monotonic() + _FURTHER_URDFS)
            yield parse_urdf(message.data, topic)
        if not has_come and monotonic() - start > _NOTICE:
            node.get_logger().info(f"Waiting for the driver's URDF on {topic}", once=True)
        if INTERRUPTED.wait(_POLL):
            raise KeyboardInterrupt
    if not has_come:
        raise PavError(
            f"No URDF has come on {topic} in {seconds:g} s",
            "Start the driver first, and check driver_namespace, or give a file as urdf:=FILE",
        )
