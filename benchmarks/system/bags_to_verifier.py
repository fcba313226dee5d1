"""The time from 50 bags, as the recorder wrote them, to a verifier and its verdict."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ros_success import run_over_ros

from pav_core.records.seeds import TRAINING

TARGET = 300.0
"""s on two cores."""


def processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the bags there, and resume from them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        recorded, bags, verifier = (Path(scratch, name) for name in ("recorded", "bags", "verifier"))
        recorded = options.keep or recorded
        records = run_over_ros("stack_cubes", "random:baseline=7", TRAINING[: options.episodes], recorded)
        shutil.copytree(recorded, bags)  # Encoding adds to the bags, and the kept ones must stay as recorded.
        megabytes = sum(file.stat().st_size for file in bags.rglob("*.mcap")) / 1e6
        times = {}
        for words in (
            ["encode", bags, "--policy", "builtin"],
            ["train", bags, "--baseline", "fixed:7", "--out", verifier],
        ):
            began, used = time.perf_counter(), processor_seconds()
            subprocess.run(["pav", *words], check=True)
            times[words[0]] = time.perf_counter() - began, processor_seconds() - used
    print(f"\n{len(records)} bags, {sum(len(record.steps) for record in records)} steps, {megabytes:.0f} MB")
    for name, (elapsed, used) in times.items():
        print(f"{name:<7} {elapsed:5.1f} s ({used:.1f} s of processor time)")
    total = sum(elapsed for elapsed, _ in times.values())
    print(f"total   {total:5.1f} s; target under {TARGET:g} s: {'met' if total < TARGET else 'MISSED'}")
    return 0 if total < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
