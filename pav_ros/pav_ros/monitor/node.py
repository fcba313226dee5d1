"""Shows the arm, the proposed and executed paths, the scores and the horizons in RViz."""

from time import monotonic

import numpy as np
from pydantic import Field
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from pav_core.rollouts.messages import BLIND, BOUNDARY_TOPIC, EPISODE_TOPIC
from pav_msgs.msg import Episode
from pav_ros.common.parameters import read_parameters
from pav_ros.common.presence import BLIND_TOPIC
from pav_ros.common.profiles import DriverSettings
from pav_ros.common.robot_description import find_robot
from pav_ros.common.running import run_node
from pav_ros.monitor.display import Display


class MonitorSettings(DriverSettings):
    """Draws the running episode on /pav/markers, and the policy's pictures on /pav/view/CAMERA."""

    rate: float = Field(10, ge=1, le=60, description="Hz: how often the markers are sent, at most")


class Monitor(Node):
    def __init__(self) -> None:
        super().__init__("monitor")
        settings = read_parameters(self, MonitorSettings)
        self._robot = robot = find_robot(self, settings)
        self._display = Display(self, robot)
        self._joints = dict.fromkeys([*robot.joint_names, robot.hand.joint], np.nan)
        self.create_subscription(JointState, "/joint_states", self._on_joints, qos_profile_sensor_data)
        inputs = self._display.inputs | {EPISODE_TOPIC: (Episode, self._on_episode)}
        for topic, (kind, take) in inputs.items():
            self.create_subscription(kind, topic, take, 2 if topic == BOUNDARY_TOPIC else 100)
        self._drawn: tuple[object, ...] = ()
        self._timer = self.create_timer(1 / settings.rate, self._draw)

    def _draw(self) -> None:
        if self.count_publishers(BLIND_TOPIC):
            self._display.scene.hide()
        looks = (*self._display.scene.looks, int(monotonic()))  # A still scene goes out once a second.
        if looks != self._drawn:
            self._drawn = looks
            self._display.draw()
            self._timer.reset()  # On a busy computer, draw less often rather than fall behind.

    def _on_episode(self, message: Episode) -> None:
        """This node may discover a publisher seconds late, so a blind episode also says that it is one."""
        self._display.take_episode(message)
        if message.event == Episode.START and message.reason == BLIND:
            self._display.scene.hide()

    def _on_joints(self, message: JointState) -> None:
        for name, position in zip(message.name, message.position, strict=False):
            if name in self._joints:
                self._joints[name] = position
        state = np.array(list(self._joints.values()))
        state[-1] = self._robot.hand.closure(state[-1]) if np.isfinite(state[-1]) else 0
        self._display.scene.pose(state)


def main() -> int:
    return run_node(Monitor)
