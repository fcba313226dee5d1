"""From the recorded messages to the topics that the RViz layout shows, live and in replays alike."""

from collections.abc import Callable, Iterable
from typing import Any

from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from pav_core.arm.robot.description import Robot
from pav_core.records.observation import CAMERAS
from pav_core.rollouts import messages
from pav_msgs.msg import Boundary, Check, Choice, Decision, Episode, Reason, Step
from pav_ros.common.cameras import CAMERA_NAME, view_topic
from pav_ros.monitor.markers import scene_markers
from pav_ros.monitor.scene import Scene

MARKERS_TOPIC = "/pav/markers"
_MAX_VIEWS = 16


class Display:
    def __init__(self, node: Node, robot: Robot, cameras: Iterable[str] = CAMERAS) -> None:
        """A camera that is not among `cameras` gets its topic with its first picture."""
        self.scene = Scene(robot)
        self.inputs: dict[str, tuple[type, Callable[[Any], None]]] = {
            messages.EPISODE_TOPIC: (Episode, self.take_episode),
            messages.DECISION_TOPIC: (Decision, self._on_decision),
            messages.CHOICE_TOPIC: (Choice, self._on_choice),
            messages.REASON_TOPIC: (Reason, self._on_reason),
            messages.CHECK_TOPIC: (Check, self._on_check),
            messages.STEP_TOPIC: (Step, self._on_step),
            messages.BOUNDARY_TOPIC: (Boundary, self._on_boundary),
        }
        """By topic: the type of its messages, and what takes them."""
        self._node = node
        self._markers = node.create_publisher(MarkerArray, MARKERS_TOPIC, 2)
        self._views = {
            name: node.create_publisher(Image, view_topic(name), 1)
            for name in cameras
            if CAMERA_NAME.fullmatch(name)
        }

    @property
    def watched(self) -> bool:
        return bool(self._markers.get_subscription_count())

    def draw(self) -> None:
        if self.watched:  # Drawing for nobody would cost the robot's computer time.
            self._markers.publish(scene_markers(self.scene))

    def play(self, topic: str, data: bytes) -> None:
        """Show one message of a bag."""
        if topic in self.inputs:
            kind, take = self.inputs[topic]
            take(deserialize_message(data, kind))
            self.draw()

    def take_episode(self, message: Episode) -> None:
        if message.event == Episode.START:
            self.scene.start(messages.unpack_info(message.info))
        else:
            self.scene.end(message.info.episode_id, message.outcome)

    def _on_decision(self, message: Decision) -> None:
        if message.action_dim and len(message.actions) % message.action_dim == 0:
            self.scene.decide(message.episode_id, messages.unpack_decision(message))

    def _on_choice(self, message: Choice) -> None:
        self.scene.assess(message.episode_id, message.value, message.alarm)

    def _on_reason(self, message: Reason) -> None:
        self.scene.explain(message.episode_id, message.step, message.text)

    def _on_check(self, message: Check) -> None:
        self.scene.check(message.episode_id, messages.unpack_check(message))

    def _on_step(self, message: Step) -> None:
        self.scene.advance(message.episode_id, messages.unpack_step(message))

    def _on_boundary(self, message: Boundary) -> None:
        for image in message.images:
            name = image.header.frame_id
            if name not in self._views and CAMERA_NAME.fullmatch(name) and len(self._views) < _MAX_VIEWS:
                self._views[name] = self._node.create_publisher(Image, view_topic(name), 1)
            if name in self._views:
                self._views[name].publish(image)
