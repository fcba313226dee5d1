"""The recorder under `kill -9` at random moments, under three 1280x720 streams, and its use of the disk."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from camera_frames import noisy_frames
from foreign_bags import build, header, joint_state, raw
from harness import Processes, Ros, private_domain, wait_for
from recorder_rig import (
    CAMERA_TOPICS,
    Performer,
    kill_while_recording,
    messages_of,
    start_recorder,
    stream_cameras,
)
from rollout_samples import assert_same, make_record
from sensor_msgs.msg import Image, JointState

from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.records.images import resize_with_pad
from pav_core.records.observation import CAMERAS
from pav_core.rollouts.bag import read_bag
from pav_ros.common import dds


def kills(count: int) -> None:
    results = []
    for after in np.random.default_rng(0).uniform(0, 2.5, count):
        with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes:
            results.append(kill_while_recording(processes, Path(folder), after))
    print(
        f"{count} kills: {sum(each.whole for each in results)} finished episodes opened whole, and none of "
        f"{sum(each.cut for each in results)} cut ones has a label (target: all, and none). "
        f"At most {max(each.seconds_lost for each in results):.2f} s lost (target: 1 s)."
    )


def streams(seconds: float) -> None:
    os.environ.update(dds.environment())
    for slow in (False, True):
        with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes, Ros() as ros:
            start_recorder(processes, Path(folder), slow=slow, camera_rate=30, camera_width=0)
            sent, kept, lost = stream_cameras(ros, seconds, 1280, 720)
        uncounted = sum(sent - kept[topic] - lost.get(topic, 0) for topic in CAMERA_TOPICS)
        print(
            f"{'Slowed' if slow else 'Plain'}: {kept.total() / (3 * sent):.1%} of {3 * sent} frames kept, "
            f"{lost or 'none'} counted as lost, {uncounted} unaccounted for (target: 99 %, or all counted)."
        )


def size(seconds: float) -> None:
    """Three 640x480 cameras, joints and the monitor's markers, beside an episode with π0.5's context."""
    os.environ.update(dds.environment())
    for deviation, options in ((4, {"camera_width": 0}), (4, {}), (12, {}), (100, {})):
        frames = noisy_frames(deviation)
        record = make_record(steps=int(15 * seconds), context_dim=6176)
        for step, boundary in record.boundaries.items():
            pictures = {camera: resize_with_pad(frames[(step + n) % 16]) for n, camera in enumerate(CAMERAS)}
            record.boundaries[step] = replace(boundary, images=pictures, context=None)
        with tempfile.TemporaryDirectory() as folder, Processes(Path(folder)) as processes, Ros() as ros:
            start_recorder(processes, Path(folder), **options)
            processes.node("monitor")
            wait_for(lambda ros=ros: ros.node.count_subscribers("/pav/markers"), "the monitor")
            status = play(ros, record, frames)
            bag = read_bag(Path(status.path), images=True)
            kept = sum(
                1
                for _ in bag.messages(
                    [f"{topic}{end}" for topic in CAMERA_TOPICS for end in ("", "/compressed")]
                )
            )
        assert_same(bag.episode().record, record)
        print(
            f"Noise of {deviation} levels, {options or 'defaults'}: "
            f"{status.bytes_per_minute / 1e6:.0f} MB a minute "
            f"(target: 100 by default), with {kept} frames. What training reads came back bit for bit."
        )


def play(ros: Ros, record, frames: list[np.ndarray]):
    """In real time, with cameras and joints at 15 Hz. Gives the recorder's last status."""
    performer = Performer(ros)
    cameras = [ros.node.create_publisher(Image, topic, 1) for topic in CAMERA_TOPICS]
    joints = ros.node.create_publisher(JointState, "/joint_states", 10)
    wait_for(lambda: all(each.get_subscription_count() for each in cameras), "the cameras' subscriber")
    shape = {"height": 480, "width": 640, "step": 3 * 640, "encoding": "rgb8", "is_bigendian": 0}
    own, tick = messages_of(record), 0
    while own:
        time.sleep(1 / 15 - time.time() % (1 / 15))
        now, tick = time.time_ns(), tick + 1
        while own and own[0].time <= now:
            performer.send(own.pop(0))
        joints.publish(raw("", now, joint_state(dict(zip(PANDA.joint_names, HOME, strict=True)))).data)
        for number, camera in enumerate(cameras):
            pixels = frames[(tick + 5 * number) % len(frames)].ravel()
            camera.publish(
                raw("", now, build("sensor_msgs/Image", header=header(now), data=pixels, **shape)).data
            )
    return performer.closed(record.info.episode_id)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["kills", "streams", "size"])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    with private_domain():
        if arguments.trial == "kills":
            kills(arguments.kills)
        else:
            {"streams": streams, "size": size}[arguments.trial](arguments.seconds)


if __name__ == "__main__":
    main()
