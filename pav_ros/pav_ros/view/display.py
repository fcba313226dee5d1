"""The topics that the RViz layout shows, for the monitor and for replays alike."""

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from visualization_msgs.msg import MarkerArray

from pav_core.execution.observation import CAMERAS
from pav_ros.view.markers import scene_markers
from pav_ros.view.scene import Scene

MARKERS_TOPIC = "/pav/markers"
VIEW_TOPICS = {camera: f"/pav/view/{camera}" for camera in CAMERAS}
BLIND_TOPIC = "/pav/blind"
BLIND_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Display:
    def __init__(self, node: Node, robot: str) -> None:
        self._robot = robot
        self._markers = node.create_publisher(MarkerArray, MARKERS_TOPIC, 2)
        self._views = {
            camera: node.create_publisher(Image, topic, 1) for camera, topic in VIEW_TOPICS.items()
        }

    def show_scene(self, scene: Scene) -> None:
        if self._markers.get_subscription_count():  # Drawing for nobody would cost the robot's computer time.
            self._markers.publish(scene_markers(scene, self._robot))

    def show_image(self, image: Image) -> None:
        """Its frame names the camera."""
        if image.header.frame_id in self._views:
            self._views[image.header.frame_id].publish(image)
