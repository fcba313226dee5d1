"""Shows the arm, the proposed and executed paths, the scores and the horizons in RViz."""

import sys
from typing import Literal

import numpy as np
from pydantic import Field
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from pav_core.execution.robots import ARM_JOINTS, GRIPPER_WIDTH, ROBOTS
from pav_core.rollouts import messages
from pav_core.settings import Settings
from pav_msgs.msg import Boundary, Decision, Episode, Step
from pav_ros.parameters import read_parameters
from pav_ros.running import run_node
from pav_ros.view.display import BLIND_QOS, BLIND_TOPIC, Display
from pav_ros.view.scene import Scene


class MonitorSettings(Settings):
    """Draws the running episode on /pav/markers, and the policy's pictures on /pav/view/CAMERA."""

    robot: Literal["panda", "fr3"] = Field("panda", description="Gives the joints' names and the base frame")
    rate: float = Field(10, ge=1, le=60, description="Hz: how often the markers are sent")


class Monitor(Node):
    def __init__(self) -> None:
        super().__init__("monitor")
        settings = read_parameters(self, MonitorSettings)
        self._robot = ROBOTS[settings.robot]
        self._scene = Scene()
        self._display = Display(self, settings.robot)
        self._joints = dict.fromkeys([*self._robot.joint_names, self._robot.finger_joint], np.nan)
        self.create_subscription(JointState, "/joint_states", self._on_joints, qos_profile_sensor_data)
        self.create_subscription(Episode, messages.EPISODE_TOPIC, self._on_episode, 10)
        self.create_subscription(Decision, messages.DECISION_TOPIC, self._on_decision, 10)
        self.create_subscription(Step, messages.STEP_TOPIC, self._on_step, 100)
        self.create_subscription(Boundary, messages.BOUNDARY_TOPIC, self._on_boundary, 1)
        self.create_subscription(
            Bool, BLIND_TOPIC, lambda blind: self._scene.set_blind(blind.data), BLIND_QOS
        )
        self.create_timer(1 / settings.rate, lambda: self._display.show_scene(self._scene))

    def _on_joints(self, message: JointState) -> None:
        for name, position in zip(message.name, message.position, strict=False):
            if name in self._joints:
                self._joints[name] = position
        state = np.array(list(self._joints.values()))
        state[ARM_JOINTS] = np.nan_to_num(1 - 2 * state[ARM_JOINTS] / GRIPPER_WIDTH)
        self._scene.pose(state)

    def _on_episode(self, message: Episode) -> None:
        if message.event == Episode.START:
            self._scene.start(messages.unpack_info(message.info))
        else:
            self._scene.end(message.info.episode_id, message.outcome)

    def _on_decision(self, message: Decision) -> None:
        if message.action_dim and len(message.actions) % message.action_dim == 0:
            self._scene.decide(message.episode_id, messages.unpack_decision(message))

    def _on_step(self, message: Step) -> None:
        self._scene.advance(message.episode_id, messages.unpack_step(message))

    def _on_boundary(self, message: Boundary) -> None:
        for image in message.images:
            self._display.show_image(image)


def main() -> int:
    return run_node(Monitor)


if __name__ == "__main__":
    sys.exit(main())
