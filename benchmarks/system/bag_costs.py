"""What a small bag costs to write and read, and whether `pav import-bags` grows with an episode's length."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import process_time

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from foreign_bags import START, array, image, joint_state, raw, write_foreign_bag
from rollout_samples import make_record
from rosbags.highlevel import AnyReader

from pav_core.arm.robot.franka import HOME, PANDA
from pav_core.rollouts.bag import read_bag, write_episode


def read_with_rosbags(path: Path) -> list[object]:
    with AnyReader([path]) as reader:
        return [reader.deserialize(data, link.msgtype) for link, _, data in reader.messages()]


def speed(folder: Path, count: int = 30) -> None:
    records = [make_record(str(number), steps=200, context_dim=256) for number in range(count)]
    read_bag(write_episode(folder, make_record("warm-up")))
    start = process_time()
    paths = [write_episode(folder, record) for record in records]
    print(f"Writing 200 steps: {(process_time() - start) / count * 1e3:.1f} ms of processor time.")
    for name, read, some in (("PAV", read_bag, paths), ("rosbags", read_with_rosbags, paths[:5])):
        start = process_time()
        for path in some:
            read(path)
        print(f"Reading them with {name}: {(process_time() - start) / len(some) * 1e3:.1f} ms.")


def import_peak(folder: Path, steps: int) -> float:
    """MB, for one episode with three cameras."""
    sent = []
    for step in range(steps + 1):
        time, pose = START + step * 10**9 // 15, HOME + 0.1 * np.sin(step / 20)
        joints = dict(zip([*PANDA.joint_names, PANDA.finger_joint], [*pose, 0.04], strict=True))
        sent += [raw("/joint_states", time, joint_state(joints)), raw("/both", time, array([*pose, 0]))]
        if step % 5 == 0:
            sent += [
                raw(f"/camera/{name}/image_raw", time, image([9, 9, 9]))
                for name in ("front", "wrist", "side")
            ]
    bag = write_foreign_bag(folder / f"{steps}", sent)
    (folder / "map.yaml").write_text("task: place_cube\njoint_commands: /both\ngripper_commands: /both")
    words = ["import-bags", str(bag), "--map", str(folder / "map.yaml"), "--out", str(folder / "out")]
    # The kernel's own figure for a child starts from its parent's size.
    program = (
        f"import re; from pav_core.cli.main import main; assert main({words!r}) == 0\n"
        r"print(re.search(r'VmHWM:\s+(\d+)', open('/proc/self/status').read())[1])"
    )
    return int(subprocess.check_output([sys.executable, "-c", program]).split()[-1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["speed", "import"])
    with tempfile.TemporaryDirectory() as folder:
        if parser.parse_args().trial == "speed":
            speed(Path(folder))
        else:
            short, long = (import_peak(Path(folder), steps) for steps in (100, 9990))
            print(
                f"Importing 9,990 steps: {long:.0f} MB at most, {long / short:.2f} times that of 100 steps."
            )


if __name__ == "__main__":
    main()
