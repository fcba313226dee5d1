"""The executor's state on /diagnostics, and in the log when it turns bad."""

import re
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class Diagnostics:
    def __init__(self, node: Node, hardware_id: str) -> None:
        self._node = node
        self._hardware_id = hardware_id
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, str] = {}

    def publish(self, states: Mapping[str, tuple[bytes, str]]) -> None:
        """Each part's level and message. A warning is logged once, however its figures change."""
        array = DiagnosticArray()
        array.header.stamp = self._node.get_clock().now().to_msg()
        for part, (level, message) in states.items():
            name = f"{self._node.get_name()}: {part}"
            array.status.append(
                DiagnosticStatus(level=level, name=name, message=message, hardware_id=self._hardware_id)
            )
            gist = re.sub(r"\d+", "", message)
            if level == WARN and gist != self._logged.get(part):
                self._node.get_logger().warning(message)
            self._logged[part] = gist
        self._publisher.publish(array)
