"""What bags cost to write, to index and to store, and what decoding a camera's frame costs.

Times are processor times, each beside a reference from the same run.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time, sleep
from types import SimpleNamespace

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from camera_frames import noisy_frames
from foreign_bags import build, header, raw
from rollout_samples import make_detailed_record, make_record

from pav_core.records.images import policy_image, resize_with_pad
from pav_core.records.observation import CAMERAS
from pav_core.rollouts.bag import episode_messages, read_bag, write_episode
from pav_core.rollouts.summary import FolderIndex
from pav_core.rollouts.views import small_frame
from pav_core.rollouts.writer import McapFile


def milliseconds(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return 1e3 * (process_time() - start)


def folder_costs(folder: Path, count: int) -> dict[str, float]:
    record = make_detailed_record(steps=100, context_dim=256)

    def write(number: int) -> None:
        write_episode(folder, replace(record, info=replace(record.info, episode_id=f"episode-{number}")))

    writing = median(milliseconds(partial(write, number)) for number in range(count))
    sleep(2)  # The index looks into younger bags on every refresh.
    indexes: list[FolderIndex] = []
    first = milliseconds(lambda: indexes.append(FolderIndex(folder)))
    (index,), refreshes = indexes, []
    for number in range(count, count + 20):
        write(number)
        refreshes.append(milliseconds(index.refresh))
    assert len(index.episodes) == count + 20
    paths = [str(episode.path) for episode in index.episodes]
    return {
        "bags": count,
        "write_one_ms": writing,
        "read_one_whole_ms": median(milliseconds(partial(read_bag, Path(path))) for path in paths[:50]),
        "first_index_ms": first,
        "refresh_with_one_new_ms": median(refreshes),
        "slowest_refresh_with_one_new_ms": max(refreshes),
        "refresh_unchanged_ms": median(milliseconds(index.refresh) for _ in range(20)),
        "stat_each_bag_ms": median(milliseconds(lambda: [*map(os.stat, paths)]) for _ in range(20)),
    }


def frame_costs() -> dict[str, float]:
    """From a 640x480 message to the policy's 224x224 picture."""
    costs = {}
    for encoding, depth in (("rgb8", 3), ("bgr8", 3), ("bgra8", 4), ("yuyv", 2), ("bayer_rggb8", 1)):
        data = np.random.default_rng(0).bytes(480 * 640 * depth)
        frame = SimpleNamespace(data=data, encoding=encoding, width=640, height=480, step=640 * depth)
        costs[f"{encoding}_ms"] = median(milliseconds(partial(policy_image, frame)) for _ in range(30))
    return costs


def disk_costs(folder: Path, seconds: int = 4) -> dict[str, float]:
    """MB a minute of what the recorder writes for three 640x480 cameras that see a noisy photograph."""
    frames = noisy_frames(deviation=4, count=8)
    record = make_record(steps=15 * seconds - 1, context_dim=0)
    for step, boundary in record.boundaries.items():
        pictures = {name: resize_with_pad(frames[(step + n) % 8]) for n, name in enumerate(CAMERAS)}
        record.boundaries[step] = replace(boundary, images=pictures)
    shape = {"height": 480, "width": 640, "step": 3 * 640, "encoding": "rgb8", "is_bigendian": 0}
    costs = {}
    for name, rate, width in (("default", 5, 320), ("camera_rate_0", 0, 0), ("camera_width_0", 5, 0)):
        with McapFile(path := folder / f"{name}.mcap") as file:
            for message in episode_messages(record, 0):
                file.write(message)
            for number in range(len(CAMERAS) * rate * seconds):
                image = build("sensor_msgs/Image", header=header(), data=frames[number % 8].ravel(), **shape)
                frame = raw("/camera", number, image)
                file.write(small_frame(frame, width) if width else frame)
            file.finish(sync=False)
        costs[f"{name}_mb_a_minute"] = path.stat().st_size / 1e6 * 60 / seconds
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bags", type=int, default=2000)
    parser.add_argument("--json", type=Path, default=Path(__file__).parents[1] / "results/bag_costs.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        costs = folder_costs(Path(folder), arguments.bags) | frame_costs() | disk_costs(Path(folder))
    machine = {"machine": platform.machine(), "cores": os.cpu_count(), "load": round(os.getloadavg()[0])}
    text = json.dumps(machine | {name: round(value, 2) for name, value in costs.items()}, indent=2)
    arguments.json.write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
