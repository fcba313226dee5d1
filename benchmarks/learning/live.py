"""`pav learn` with its defaults, verifiers included, on the Franka tasks where a verifier has room.

Each run learns on scenes of its own, is frozen with `pav train`, and is judged on the judging pool's scenes.
Beside it stands `learn` with fixed horizons alone, on the pools. It resumes, and prints the table of
docs/results/learn.md.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from pool import BENCHMARKS, SCENES, episodes_of, stored
from replay import SEEDS, Pool
from replay import run as run_on_pool
from runs import Runs

from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Setup

STARTS = {"teleop_stack": (30, 600), "teleop_press": (30, 600), "place_cube": (7, 200)}
"""The baseline, and the episodes."""
FIRST_SCENES = (710_000, 720_000, 730_000)


def pav(*arguments: object) -> None:
    subprocess.run(["pav", *map(str, arguments)], check=True, stdout=sys.stderr)


def run(name: str, first_scene: int, scratch: Path, workers: int) -> dict[str, Any]:
    benchmark, (baseline, episodes) = BENCHMARKS[name], STARTS[name]
    folder = scratch / f"{name}-{first_scene}"
    pav(
        *("learn", "--task", benchmark.task, "--policy", benchmark.policy, "--baseline", f"fixed:{baseline}"),
        *("--episodes", episodes, "--seed", first_scene, "--workers", workers, "--no-images"),
        *("--out", folder / "bags", "--json", folder / "learnt.json"),
    )
    pav("train", folder / "bags", "--out", folder / "verifier")
    [lesson] = json.loads((folder / "learnt.json").read_bytes())["tasks"]
    with Runner(Setup(benchmark.policy, folder / "verifier", tasks=(benchmark.task,)), workers) as runner:
        judged = episodes_of(runner, name, "pav", SCENES["judging"])
    return {
        "run": lesson["run"],
        "verdict": lesson["verdict"],
        "success while learning": np.mean([one["success"] for one in lesson["episodes"]]).round(3),
        "judged": " ".join(map(str, judged)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(STARTS), metavar="TASK")
    parser.add_argument("--scratch", type=Path, default=Path("runs/learning"), help="for the bags")
    parser.add_argument("--workers", type=int, default=1)
    options, runs = parser.parse_args(), Runs("live")
    print("| Task | Baseline | Each run | Gain | Queries | Fixed horizons alone |\n" + "|---" * 6 + "|")
    for name in options.names:
        pool, (baseline, episodes) = Pool(name), STARTS[name]
        rows = [runs.row(name, one, run, name, one, options.scratch, options.workers) for one in FIRST_SCENES]
        case = f"{name} with fixed horizons"
        alone = [runs.row(case, seed, run_on_pool, pool, baseline, episodes, seed) for seed in SEEDS]
        judged = np.array([row["judged"].split() for row in rows], dtype=int)
        success, queries = 100 * (judged > 0).mean(axis=1), np.abs(judged).mean(axis=1)
        start = pool.judged(baseline)
        start_queries = np.mean([count for _, count in stored(name, "judging", baseline)])
        each = zip(success, queries, rows, strict=True)
        cells = (
            f"`{name}`",
            f"{start:.1f} % at {start_queries:.1f}",
            "; ".join(f"{rate:.1f} % at {count:.1f}, `{row['verdict']}`" for rate, count, row in each),
            f"{success.mean() - start:+.1f}",
            f"{100 * (queries.mean() / start_queries - 1):+.0f} %",
            f"{np.mean([pool.judged(row['leader']) for row in alone]) - start:+.1f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
