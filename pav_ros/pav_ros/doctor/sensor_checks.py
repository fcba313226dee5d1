"""Checks of the cameras, the joints and their clocks, through the executor's own way of reading them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy

from pav_core.arm.motion.homing import OPEN_HAND
from pav_core.arm.robot.checkup import Arrivals, check_picture, check_range
from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.sensors import Sensors, camera_setting
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file
from pav_core.records.findings import Finding, passed, warning
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.images import decode, policy_image
from pav_core.records.observation import Observation
from pav_core.records.settings import nearest
from pav_ros.executor.inputs import Inputs
from pav_ros.executor.settings import ExecutorSettings

_IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}


class SensorSurvey(Sensors):
    """Also notes when each reading came, and how old it was by then."""

    def __init__(
        self, node: Node, settings: ExecutorSettings, robot: Robot, framing: Framing = OPENPI_FRAMING
    ) -> None:
        self.robot = robot
        self._first, self._hand = f"joint {robot.joint_names[0]}", f"joint {robot.hand.joint}"
        self._topics = settings.camera_topics()
        self._framing = framing
        super().__init__(self.robot, settings)
        self._node = node
        self._settings = settings
        self._frames: dict[str, Any] = {}
        self._arrivals = Arrivals()
        Inputs(node, settings, self)

    @property
    def now(self) -> int:
        return int(self._node.get_clock().now().nanoseconds)

    @property
    def largest_frame(self) -> int:
        """Bytes."""
        return max((len(frame.data) for frame in self._frames.values()), default=0)

    def has_heard(self, cameras: Sequence[str]) -> bool:
        return all(name in self._arrivals for name in (*cameras, self._first))

    def see(self, camera: str, message: Any, stamp: int, now: int) -> None:
        super().see(camera, message, stamp, now)
        self._frames[camera] = message
        self._arrivals.note(camera, stamp, now)

    def measure(self, names: Sequence[str], positions: Sequence[float], stamp: int, now: int) -> None:
        super().measure(names, positions, stamp, now)
        for name in {self._first, self._hand}.intersection(f"joint {name}" for name in names):
            self._arrivals.note(name, stamp, now)

    def check_joints(self, now: int) -> Iterator[Finding]:
        state = self.state(now)
        check_range(self.robot, state[:-1])
        robot, rate, closure = self.robot, self._arrivals.rate, state[-1]
        hand = f", {robot.hand.joint} at {rate(self._hand):.0f} Hz" if robot.has_hand else ""
        yield passed(f"{robot.joint_names[0]} to {robot.joint_names[-1]} at {rate(self._first):.0f} Hz{hand}")
        x, y, z = robot.chain.position(state[:-1])
        yield passed(
            f"the fingertips are {z:.3f} m above the base, at x = {x:.3f} and y = {y:.3f} in {robot.base}"
        )
        if closure > OPEN_HAND:
            yield warning(
                f"The hand counts as closed: {robot.hand.describe(closure)}", robot.hand.restated(closure)
            )
        elif robot.has_hand:
            yield passed(f"the hand counts as open: {robot.hand.describe(closure)}")
        yield from self._check_rate(self._first, self._settings.max_joint_age)

    def check_camera(self, camera: str, now: int, pictures: Path) -> Iterator[Finding]:
        """Saves its picture in the folder `pictures`, as the policy sees it."""
        topic, file = self._topic(camera), pictures / f"{camera}.png"
        file.unlink(missing_ok=True)  # An old picture would pass for this camera's.
        publishers = self._node.get_publishers_info_by_topic(topic)
        if not publishers:
            topics = [
                name for name, kinds in self._node.get_topic_names_and_types() if _IMAGE_TYPES & {*kinds}
            ]
            free = [name for name in topics if self._is_spare(name)]
            hint = f"; the nearest with pictures is {nearest(topic, free)}" if free else ""
            raise PavError(
                f"Nobody publishes {topic}", f"Start its driver, or set {camera_setting(camera)}{hint}"
            )
        if (kind := publishers[0].topic_type) not in _IMAGE_TYPES:
            raise PavError(f"{topic} carries {kind}", f"Set {camera_setting(camera)} to a topic of images")
        if frame := self._frames.get(camera):
            picture = policy_image(frame, self._framing)
            replace_file(file, cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes())
        for fault in list(self.faults(now, [camera]))[len(list(self.faults(now, []))) :]:
            raise fault
        pixels = decode(frame)
        reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
        yield passed(
            f"{topic}, {pixels.shape[1]}x{pixels.shape[0]} {getattr(frame, 'encoding', 'compressed')} "
            f"at {self._arrivals.rate(camera):.0f} Hz, {'reliable' if reliable else 'best effort'}; "
            f"saved as {file}"
        )
        yield from self._check_rate(camera, self._settings.max_camera_age)
        if twins := [other for other in self._topics if other != camera and self._topic(other) == topic]:
            yield warning(f"The {twins[0]} camera has the same topic", "Give each camera its own")
        yield from check_picture(pixels)

    def check_clocks(self) -> Iterator[Finding]:
        limits = dict.fromkeys(self._topics, self._settings.max_camera_age)
        limits[self._first] = self._settings.max_joint_age
        simulated = self._node.get_parameter("use_sim_time").value
        if simulated and not self.now:
            raise PavError(
                "use_sim_time is on, and nothing comes on /clock", "Start the clock, or turn it off"
            )
        remedy = "Synchronise the computers' clocks, and look for a slow link or a busy computer"
        if not simulated and self._node.count_publishers("/clock"):
            remedy = "Something publishes /clock: give all nodes the same use_sim_time"
        yield self._arrivals.check_delays(limits, "simulated" if simulated else "system", remedy)

    def observation(self, instruction: str, cameras: Sequence[str]) -> Observation | None:
        with suppress(PavError):  # The checks above have told why.
            return self.observe(self.now, instruction, cameras, self._framing)
        return None

    def _topic(self, camera: str) -> str:
        return str(self._node.resolve_topic_name(self._settings.camera_topic(camera)))

    def _is_spare(self, topic: str) -> bool:
        taken = topic.startswith("/pav/") or topic in map(self._topic, self._topics)
        return not taken and self._node.count_publishers(topic) > 0

    def _check_rate(self, name: str, max_age: float) -> Iterator[Finding]:
        return self._arrivals.check_rate(name, max_age, self._settings.control_rate)
