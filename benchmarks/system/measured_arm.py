"""Seeded random chunks under the drivers' torque control: does the measured arm keep its limits?"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from kept import RESULTS, add_row, read_rows
from torque_arm import KINDS, TorqueArm

from pav_core.arm.robot.franka import FR3, PANDA

FIRST_SEED = 1000
"""The margins were set on the seeds below this."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=1000, help="for each arm")
    parser.add_argument("--results", type=Path, default=RESULTS / "measured_arm.jsonl")
    options = parser.parse_args()
    done = {(row["robot"], row["seed"]) for row in read_rows(options.results)}
    arms = [TorqueArm(PANDA), TorqueArm(FR3)]
    for seed in range(FIRST_SEED, FIRST_SEED + options.chunks):
        for arm in arms:
            if (arm.robot.name, seed) not in done:
                kind, measured = arm.run_random(seed)
                figures = {
                    name: round(getattr(measured, name), 6)
                    for name in ("speed", "clearance", "room", "steps")
                }
                row = {"robot": arm.robot.name, "seed": seed, "kind": kind, "stop": measured.stop[:40]}
                add_row(options.results, row | figures)
    rows = read_rows(options.results)
    print(
        f"{'arm':7}{'kind':12}{'chunks':>7}{'run whole':>11}"
        f"{'of speed limit':>16}{'mm over table':>15}{'rad from limit':>16}"
    )
    for arm in arms:
        for kind in (*KINDS, "all"):
            if own := [
                row for row in rows if row["robot"] == arm.robot.name and kind in (row["kind"], "all")
            ]:
                print(
                    f"{arm.robot.name:7}{kind:12}{len(own):7}{sum(not row['stop'] for row in own):11}"
                    f"{max(row['speed'] for row in own):16.1%}"
                    f"{1000 * min(row['clearance'] for row in own):15.2f}"
                    f"{min(row['room'] for row in own):16.4f}"
                )
    misses = [row for row in rows if row["speed"] > 1 or min(row["clearance"], row["room"]) < 0]
    print(f"Past a limit: {len(misses)} (target 0)", *misses, sep="\n")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
