"""A bag that PAV did not record, read in order of time however it was written. Times are in ns."""

import heapq
import zlib
from array import array
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pav_core.arm.bag_import.topic_map import TopicMap
from pav_core.arm.robot.description import Robot, build_robot
from pav_core.arm.robot.sensors import Sensors
from pav_core.arm.robot.urdf import parse_urdf
from pav_core.records.errors import PavError
from pav_core.records.images import UNORDERED
from pav_core.rollouts.messages import BadMessage, deserialize
from pav_core.rollouts.storage import Damage, RawMessage, read_file, topics_of

_IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_STATE_TYPES = ("sensor_msgs/msg/JointState",)
_NUMBER_TYPES = ("Float64MultiArray", "Float32MultiArray", "Float64", "Float32", "Bool")
_COMMAND_TYPES = (
    "trajectory_msgs/msg/JointTrajectory",
    *_STATE_TYPES,
    *(f"std_msgs/msg/{name}" for name in _NUMBER_TYPES),
)
_MAX_STEP_BACK = 10**8
"""Within a topic. More is no jitter, but a clock that was reset."""


class Playback:
    """Read `commands` to their end first: that pass also surveys the bag for all that follows."""

    def __init__(self, files: list[Path], topics: TopicMap) -> None:
        self.joint_times = array("q")
        """When each message on the joint states' topic came."""
        self.checksum = 0
        """Of those messages and times. It tells this recording from any other."""
        self._files = files
        self._topics = topics
        self.robot = topics.load_robot() or self._recorded_robot()
        self._sensors = Sensors(self.robot, topics, refuse_frozen=False)
        self._sensor_types: dict[str, Collection[str]] = {
            **dict.fromkeys(filter(None, [topics.joint_states, topics.finger_states]), _STATE_TYPES),
            **dict.fromkeys(topics.camera_topics.values(), _IMAGE_TYPES),
        }
        self._last_times: dict[str, int] = {}
        self._readings: Iterator[RawMessage] = iter(())
        self._next: RawMessage | None = None

    def commands(self) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of arrival and content."""
        commanding = self._topics.joint_commands, self._topics.gripper_commands
        in_order, newest = True, 0
        for raw in self._read({**dict.fromkeys(commanding, _COMMAND_TYPES), **self._sensor_types}):
            if (step_back := self._last_times.get(raw.topic, 0) - raw.time) > _MAX_STEP_BACK:
                raise PavError(
                    f"The time on {raw.topic} steps back by {step_back / 1e9:.1f} s",
                    "Import the recordings from before and after the clock's reset as bags of their own",
                )
            self._last_times[raw.topic] = raw.time
            if raw.topic in self._sensor_types:
                in_order, newest = in_order and raw.time >= newest, raw.time
            if raw.topic == self._topics.joint_states:
                self.joint_times.append(raw.time)
                self.checksum = zlib.crc32(b"%d" % raw.time + raw.data, self.checksum)
            if raw.topic in commanding:
                yield raw.topic, raw.time, _content(raw)
        # Out of order, each topic gets a reader of its own, so that none waits in memory for another.
        groups = [self._sensor_types] if in_order else [dict([each]) for each in self._sensor_types.items()]
        self._readings = heapq.merge(*map(self._read, groups), key=lambda raw: raw.time)
        self._next = next(self._readings, None)

    def ready_at(self, time: int) -> bool:
        return not any(self.at(time).faults(time, list(self._topics.camera_topics)))

    def at(self, time: int) -> Sensors:
        """The sensors as they stood then. Ask for ever later times."""
        while self._next and self._next.time <= time:
            topic, arrival, message = self._next.topic, self._next.time, _content(self._next)
            if hasattr(message, "position"):
                self._sensors.measure(message.name, message.position, arrival, arrival)
            for camera, camera_topic in self._topics.camera_topics.items():
                if topic == camera_topic:
                    self._sensors.see(camera, self._with_colour_order(topic, message), arrival, arrival)
            self._next = next(self._readings, None)
        return self._sensors

    def advice_on_silence(self, topics: Collection[str]) -> str:
        """What to do if one of `topics` has no message; empty if they all have."""
        if not (silent := [topic for topic in topics if topic and topic not in self._last_times]):
            return ""
        there = {topic for file in self._files for topic in topics_of(file) or ()}
        listed = ", ".join(sorted(there - self._last_times.keys() - {*silent}))
        return f"The bag has nothing on {silent[0]}: correct the topic map" + (
            listed and f". Its unused topics are {listed:.400}"
        )

    def _recorded_robot(self) -> Robot:
        """With the URDF that was recorded beside the joint states."""
        topic = self._topics.joint_states.rpartition("/")[0] + "/robot_description"
        for raw in self._read({topic: ["std_msgs/msg/String"]}):
            return build_robot(self._topics.robot_file(), parse_urdf(_content(raw).data, topic))
        raise PavError(f"It has no URDF on {topic}", "Give a file as `urdf` in the topic map")

    def _with_colour_order(self, topic: str, message: Any) -> Any:
        field = "format" if hasattr(message, "format") else "encoding"
        name, _, rest = getattr(message, field).partition(";")
        if (suffix := UNORDERED.get(name.lower())) and rest.split()[-1:] in ([], ["compressed"]):
            if not (order := self._topics.colour_order):
                raise PavError(
                    f"{topic} has the encoding {name!r}, which does not say the order of its colours",
                    "Add `colour_order: bgr` (OpenCV's) or `colour_order: rgb` to the topic map",
                )
            setattr(message, field, order + suffix + (rest and f";{rest} {order}{suffix}"))
        return message

    def _read(self, types: Mapping[str, Collection[str]]) -> Iterator[RawMessage]:
        """`types` holds the types that each topic may have."""
        try:
            for file in self._files:
                for raw in read_file(file, types):
                    if raw.type_name not in types[raw.topic]:
                        raise PavError(
                            f"{raw.topic} has the type {raw.type_name!r:.80}",
                            f"Map a topic of {', '.join(types[raw.topic])}",
                        )
                    yield raw
        except Damage as error:
            # Nothing in such a bag marks an episode's end, so a cut one could pass for whole.
            raise PavError(str(error), "Copy the bag again, or repair it with `mcap recover`") from None


def _content(raw: RawMessage) -> Any:
    try:
        return deserialize(raw.data, raw.type_name)
    except BadMessage as error:
        raise PavError(
            f"On {raw.topic}, {error}", "Map a topic that has the standard definition of its type"
        ) from None
