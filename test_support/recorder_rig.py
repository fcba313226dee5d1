"""Trials of the recorder, which the tests run in small and the benchmarks at full size.

Run as a program, this is a recorder whose disk takes 30 ms for each camera frame.
"""

import os
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from harness import Process, Processes, Ros, killable, wait_for
from plain_robot import picture
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from rollout_samples import assert_same, make_record
from sensor_msgs.msg import Image

from pav_core.records.episode import EpisodeRecord
from pav_core.records.observation import CAMERAS
from pav_core.rollouts import messages
from pav_core.rollouts.bag import episode_messages, episode_path, read_bag
from pav_core.rollouts.storage import RawMessage
from pav_core.rollouts.writer import McapFile
from pav_msgs import msg
from pav_ros.recorder import node as recorder

CAMERA_TOPICS = [f"/camera/{camera}/image_raw" for camera in CAMERAS]
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def start_recorder(
    processes: Processes, folder: Path, *, slow: bool = False, **parameters: object
) -> Process:
    parameters = {"rollouts": folder, "min_free_gb": 0} | parameters
    if not slow:
        return processes.node("recorder", **parameters)
    words = [word for key, value in parameters.items() for word in ("-p", f"{key}:={value}")]
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        return processes.module("recorder_rig", "--ros-args", *words)


class Performer:
    """Publishes made-up episodes as the executor would."""

    def __init__(self, ros: Ros) -> None:
        self.statuses = ros.listen(msg.RecorderStatus, messages.STATUS_TOPIC, LATCHED)
        self._publishers = {
            topic: ros.node.create_publisher(
                getattr(msg, messages.TOPIC_TYPES[topic].rpartition("/")[2]), topic, 1000
            )
            for topic in messages.LIVE_TOPICS
        }
        heard = self._publishers.values()
        wait_for(
            lambda: self.statuses and all(each.get_subscription_count() for each in heard), "the recorder"
        )

    def send(self, *sent: RawMessage) -> None:
        for message in sent:
            self._publishers[message.topic].publish(message.data)

    def status(self, episode_id: str, *states: int) -> msg.RecorderStatus:
        """The first status in which the episode has one of `states`."""
        return wait_for(
            lambda: [
                each for each in self.statuses if each.episode_id == episode_id and each.state in states
            ],
            f"episode {episode_id} in state {states}",
        )[0]

    def closed(self, episode_id: str) -> msg.RecorderStatus:
        return self.status(episode_id, msg.RecorderStatus.SAVED, msg.RecorderStatus.FAILED)


def messages_of(record: EpisodeRecord) -> list[RawMessage]:
    return list(episode_messages(record, time.time_ns()))


class Kill(NamedTuple):
    whole: int
    cut: int
    seconds_lost: float
    """From the first message that is in no bag, to the kill."""


def kill_while_recording(processes: Processes, folder: Path, after: float) -> Kill:
    """Play episodes in real time, kill the recorder `after` s, and check what each bag holds."""
    with killable():
        process = start_recorder(processes, folder)
    played: dict[str, EpisodeRecord] = {}
    sent: list[tuple[float, bytes]] = []
    with Ros() as ros:
        performer = Performer(ros)
        deadline = time.monotonic() + after
        for number in count():
            record = make_record(
                f"episode-{number}", ("success", "failure")[number % 2], steps=10, image_size=224
            )
            played[record.info.episode_id] = record
            for message in messages_of(record):
                time.sleep(max(0, min(message.time / 1e9 - time.time(), deadline - time.monotonic())))
                if time.monotonic() < deadline:
                    performer.send(message)
                    sent.append((time.monotonic(), message.data))
            if time.monotonic() >= deadline:
                break
        process.kill()
        killed = time.monotonic()
        process.wait()
    saved = {status.episode_id for status in performer.statuses if status.state == status.SAVED}
    whole, kept = set(), set()
    for episode_id, record in played.items():
        bag = read_bag(episode_path(folder, episode_id), images=True)
        kept |= {message.data[: len(message.data) - 4] for message in bag.messages(messages.TOPIC_TYPES)}
        for episode in bag.episodes:
            if episode.record.outcome != "aborted":
                assert_same(episode.record, record)
                whole.add(episode_id)
    assert saved <= whole
    # DDS may pad a message's end.
    missing = (when for when, data in sent if not any(data.startswith(start) for start in kept))
    return Kill(len(whole), len(played) - len(whole), killed - next(missing, killed))


class Streams(NamedTuple):
    sent: int
    """Frames of each camera."""
    kept: Counter[str]
    lost: dict[str, int]


def stream_cameras(ros: Ros, seconds: float, width: int, height: int) -> Streams:
    """Three numbered streams of noise, which does not compress, at 30 Hz during an episode."""
    performer = Performer(ros)
    publishers = [ros.node.create_publisher(Image, topic, 1) for topic in CAMERA_TOPICS]
    wait_for(lambda: all(each.get_subscription_count() for each in publishers), "the cameras' subscriber")
    frame = picture(tuple(np.random.default_rng(0).bytes(3 * width * height)), width=1, height=1)
    frame.width, frame.height, frame.step = width, height, 3 * width
    record = make_record("streams", steps=int(15 * seconds), image_size=224)
    start, *own, end = messages_of(record)

    def show(number: int, pause: float = 0) -> None:
        frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(10**9 + number * 10**9 // 30, 10**9)
        data = serialize_message(frame)
        for publisher in publishers:
            publisher.publish(data)
            time.sleep(pause)

    # DDS sees a loss only between two frames that arrive, so one comes at leisure before and one after.
    show(-1, pause=0.3)
    performer.send(start)
    performer.status("streams", msg.RecorderStatus.RECORDING)
    frames, begun = int(30 * seconds), time.monotonic()
    for number in range(frames):
        time.sleep(max(0, begun + number / 30 - time.monotonic()))
        while own and own[0].time - start.time <= number * 1e9 / 30:
            performer.send(own.pop(0))
        show(number)
    time.sleep(0.5)
    show(frames, pause=0.3)
    performer.send(*own, end)
    status = performer.closed("streams")
    bag = read_bag(Path(status.path), images=True)
    assert_same(bag.episode().record, record)
    assert bag.episode().lost == dict(zip(status.lost_topics, status.lost_counts, strict=True))
    stamps = {(each.topic, messages.header_stamp(each.data)) for each in bag.messages(CAMERA_TOPICS)}
    return Streams(
        frames + 1, Counter(topic for topic, stamp in stamps if stamp >= 10**9), bag.episode().lost
    )


if __name__ == "__main__":
    write = McapFile.write

    def write_slowly(file: McapFile, message: RawMessage) -> None:
        time.sleep(0.03 * (message.topic in CAMERA_TOPICS))
        write(file, message)

    with mock.patch.object(McapFile, "write", write_slowly):
        sys.exit(recorder.main())
