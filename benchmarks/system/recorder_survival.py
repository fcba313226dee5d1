"""The recorder under `kill -9` at random moments, and under three 1280x720 streams."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from harness import Processes, Ros, private_domain
from recorder_rig import CAMERA_TOPICS, kill_while_recording, start_recorder, stream_cameras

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
            start_recorder(processes, Path(folder), slow=slow, camera_rate=30)
            sent, kept, lost = stream_cameras(ros, seconds, 1280, 720)
        uncounted = sum(sent - kept[topic] - lost.get(topic, 0) for topic in CAMERA_TOPICS)
        print(
            f"{'Slowed' if slow else 'Plain'}: {kept.total() / (3 * sent):.1%} of {3 * sent} frames kept, "
            f"{lost or 'none'} counted as lost, {uncounted} unaccounted for (target: 99 %, or all counted)."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["kills", "streams"])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10)
    arguments = parser.parse_args()
    with private_domain():
        if arguments.trial == "kills":
            kills(arguments.kills)
        else:
            streams(arguments.seconds)


if __name__ == "__main__":
    main()
