"""The least that the executor needs: three cameras, and joints that echo the targets."""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from harness import Ros, answer, wait_for
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64
from trajectory_msgs.msg import JointTrajectory

from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.records.observation import CAMERAS
from pav_msgs.action import ExecuteTask, Home

STATED = {"speed_scale": 1, "safety.workspace.table_height": "none"}
"""What the user of a real arm must state for it to move at full speed. Every limit keeps its default."""


def picture(colour: tuple[int, ...], encoding: str = "rgb8", width: int = 64, height: int = 48) -> Image:
    message = Image(height=height, width=width, encoding=encoding, step=width * len(colour))
    message.data.frombytes(bytes(colour) * width * height)
    return message


class PlainRobot:
    def __init__(
        self, ros: Ros, cameras: dict[str, tuple[Any, Any]] | None = None, rate: float = 20.0
    ) -> None:
        """`cameras` gives a message and a QoS for each topic."""
        cameras = cameras or {f"/camera/{name}/image_raw": (picture((9, 9, 9)), 1) for name in CAMERAS}
        self.joints = HOME.copy()
        self.follows = True
        self.silent: set[str] = set()
        """Camera topics that publish nothing."""
        self.targets: list[JointTrajectory] = []
        self.gripper = ros.listen(Float64, "/pav/gripper_target")
        self._node = ros.node
        self._cameras = {
            topic: (message, ros.node.create_publisher(type(message), topic, qos))
            for topic, (message, qos) in cameras.items()
        }
        self._joints = ros.node.create_publisher(JointState, "/joint_states", 10)
        ros.node.create_subscription(JointTrajectory, "/pav/joint_targets", self._echo, 1000)
        ros.node.create_timer(1 / rate, self._publish)

    def stamp(self) -> Time:
        return self._node.get_clock().now().to_msg()

    def _echo(self, message: JointTrajectory) -> None:
        self.targets.append(message)
        if self.follows:
            self.joints = np.array(message.points[-1].positions)

    def _publish(self) -> None:
        joints = JointState(name=[*PANDA.joint_names, PANDA.hand.joint], position=[*self.joints, 0.04])
        joints.header.stamp = stamp = self.stamp()
        self._joints.publish(joints)
        for topic, (message, publisher) in self._cameras.items():
            if topic not in self.silent:
                message.header.stamp = stamp
                publisher.publish(message)


def go_home(ros: Ros) -> Home.Result:
    return ros.result(ros.send_goal(Home, "/pav/home"))


class Run:
    """A goal of /pav/execute_task."""

    def __init__(self, ros: Ros, **goal: object) -> None:
        self.feedback: list[ExecuteTask.Feedback] = []
        self.handle = ros.send_goal(
            ExecuteTask, "/pav/execute_task", lambda message: self.feedback.append(message.feedback), **goal
        )
        self._reply = ros.ask(self.handle.get_result_async) if self.handle.accepted else None

    @property
    def is_over(self) -> bool:
        return self._reply.done()

    def reach(self, step: int) -> "Run":
        wait_for(lambda: self.is_over or (self.feedback and self.feedback[-1].step >= step), f"step {step}")
        assert not self.is_over, self.result
        return self

    @property
    def result(self) -> ExecuteTask.Result:
        return answer(self._reply).result

    @property
    def status(self) -> int:
        return answer(self._reply).status
