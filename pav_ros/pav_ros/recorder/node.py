"""Writes one bag an episode, says how the recording stands, and takes labels."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import monotonic

from pydantic import Field
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future

from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS
from pav_core.records.settings import Settings
from pav_core.rollouts import messages
from pav_core.rollouts.recorder import LiveEpisode, Recorder
from pav_core.rollouts.recording import MAX_STALL, State
from pav_core.rollouts.storage import RawMessage
from pav_core.rollouts.views import estimated_bytes_per_minute
from pav_msgs import msg
from pav_msgs.srv import SetLabel
from pav_ros.common.parameters import read_parameters
from pav_ros.common.running import run_node
from pav_ros.recorder.view_streams import ViewStreams

_POLL_PERIOD = 0.05
_STATUS_PERIOD = 0.5
_SHUTDOWN_GRACE = 2.5
"""s to wait, after a signal, for an executor that got the same signal to end its episode."""


class RecorderSettings(Settings):
    """Writes each episode to a bag of its own, with the topics that a replay shows."""

    rollouts: Path = Field(Path("runs/rollouts"), description="The folder for the bags")
    min_free_gb: float = Field(
        2, ge=0, le=1e6, description="GB: no episode starts with less free space than this"
    )
    camera_rate: float = Field(
        5,
        ge=0,
        le=1000,
        description="Hz: frames kept of each camera, for replays only; 0 keeps none. Training needs none",
    )
    camera_width: int = Field(
        320,
        ge=0,
        le=4096,
        description="pixels: those frames are kept as JPEG at most this wide; 0 keeps them as they come",
    )
    camera_topics: list[str] = Field(
        [f"/camera/{camera}/image_raw" for camera in CAMERAS],
        description="The cameras, raw or compressed, to keep at camera_rate",
    )
    extra_topics: list[str] = Field(
        ["/joint_states", "/pav/markers", "/robot_description", "/tf", "/tf_static"],
        description="Further topics to keep whole. A command topic here would move the arm in a replay",
    )


class RecorderNode(Node):
    def __init__(self) -> None:
        super().__init__("recorder")
        settings = read_parameters(self, RecorderSettings)
        cameras, rate, width = settings.camera_topics, settings.camera_rate, settings.camera_width
        estimate = estimated_bytes_per_minute(len(cameras), rate, width)
        self._recorder = Recorder(settings.rollouts, round(settings.min_free_gb * 1e9), estimate)
        self._labeller = ThreadPoolExecutor(1)
        self._next_status = 0.0
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._status = self.create_publisher(msg.RecorderStatus, messages.STATUS_TOPIC, latched)
        for topic in messages.LIVE_TOPICS:
            kind = getattr(msg, messages.TOPIC_TYPES[topic].rpartition("/")[2])
            self.create_subscription(kind, topic, partial(self._on_message, topic), 1000, raw=True)
        ViewStreams(self, self._recorder, cameras, rate, settings.extra_topics, width)
        self.create_service(SetLabel, "/pav/label", self._on_label, callback_group=ReentrantCallbackGroup())
        self.create_timer(_POLL_PERIOD, self._poll, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self.get_logger().info(f"Recording to {self._recorder.folder}")

    def destroy_node(self) -> None:
        self._spin_while_busy(_SHUTDOWN_GRACE)
        self._recorder.abandon("The recording was interrupted")
        self._spin_while_busy(MAX_STALL)
        self._labeller.shutdown()
        super().destroy_node()

    def _spin_while_busy(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while self._recorder.busy and monotonic() < deadline:
            self.executor.spin_once(timeout_sec=_POLL_PERIOD)

    def _on_message(self, topic: str, data: bytes) -> None:
        self._recorder.put(RawMessage.of_pav(topic, self.get_clock().now().nanoseconds, data))

    async def _on_label(self, request: SetLabel.Request, response: SetLabel.Response) -> SetLabel.Response:
        try:
            job = self._labeller.submit(self._recorder.labelling(request.episode_id, request.label))
            done = Future(executor=self.executor)
            job.add_done_callback(done.set_result)
            await done
            response.path, response.success = str(job.result()), True
            self._publish(self._recorder.last)
        except PavError as error:
            response.message = str(error)
        except OSError as error:
            response.message = f"Cannot write the label: {error.strerror}. Check the disk, and label again."
        return response

    def _poll(self) -> None:
        self._recorder.see_executor(self.count_publishers(messages.EPISODE_TOPIC) > 0)
        for episode in self._recorder.poll():
            self._log(episode)
            self._publish(episode)
        if monotonic() >= self._next_status:
            self._publish(self._recorder.last)

    def _log(self, episode: LiveEpisode) -> None:
        recording = episode.recording
        if episode.state == State.FAILED:
            self.get_logger().error(f"{recording.path.name} is not saved whole: {recording.fault}")
        elif episode.state == State.SAVED:
            self.get_logger().info(f"Saved {recording.path} ({episode.outcome})")
            if recording.lost:
                self.get_logger().warning(f"Missing from its replay: {messages.tell_losses(recording.lost)}")

    def _publish(self, episode: LiveEpisode | None) -> None:
        self._next_status = monotonic() + _STATUS_PERIOD
        status = msg.RecorderStatus(**self._recorder.status(episode))
        status.header.stamp = self.get_clock().now().to_msg()
        self._status.publish(status)


def _keep_freed_memory() -> None:
    """By default glibc hands each frame's buffers back to the kernel, and faulting them in again takes a
    third of the writer's time."""
    trim_threshold, mmap_threshold = -1, -3  # From malloc.h.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(trim_threshold, 64 * 2**20)
    mallopt(mmap_threshold, 32 * 2**20)


def main() -> int:
    _keep_freed_memory()
    return run_node(RecorderNode)
