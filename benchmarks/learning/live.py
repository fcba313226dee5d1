"""`pav learn` with its defaults, verifiers included, on the Franka tasks where a verifier has room.

Each run learns on scenes of its own, is frozen with `pav train`, and is judged on the reporting scenes.
Beside it stands `learn` with fixed horizons alone, on the pools. It resumes, and prints the table of
docs/results/learn.md.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cells import against, figures, mean_of, print_table
from benchmarks.learning import replay
from benchmarks.learning.pool import Pool
from benchmarks.learning.runs import Runs
from benchmarks.tasks import SCENES, TASKS, Task, chosen, study_parser

STARTS = {"teleop_stack": (30, 600), "teleop_press": (30, 600), "place_cube": (7, 200)}
"""The baseline, and the episodes."""
FIRST_SCENES = (740_000, 750_000, 760_000)


def pav(*arguments: object) -> None:
    subprocess.run(["pav", *map(str, arguments)], check=True, stdout=sys.stderr)


def run(task: Task, first_scene: int, out: Path, workers: int) -> dict[str, Any]:
    (baseline, episodes), folder = STARTS[task.name], out.resolve() / f"{task.name}-{first_scene}"
    pav(
        *("learn", "--task", task.task, "--policy", task.policy, "--baseline", f"fixed:{baseline}"),
        *("--episodes", episodes, "--seed", first_scene, "--workers", workers, "--no-images"),
        *("--out", folder / "bags", "--json", folder / "learnt.json"),
    )
    pav("train", folder / "bags", "--out", folder / "verifier")
    [lesson] = json.loads((folder / "learnt.json").read_bytes())["tasks"]
    task.cells.forget(f"learnt {first_scene}")  # An interrupted run may have learnt something else.
    task.measure(f"learnt {first_scene}", f"pav:verifier={folder / 'verifier'}", SCENES["reporting"], workers)
    return {
        "run": lesson["run"],
        "verdict": lesson["verdict"],
        "success while learning": np.mean([one["success"] for one in lesson["episodes"]]).round(3),
    }


def main() -> None:
    options, runs, table = study_parser(__doc__, "learning").parse_args(), Runs("live"), []
    for task in chosen(options) or map(TASKS.get, STARTS):
        pool, (baseline, episodes) = Pool(task, options.workers), STARTS[task.name]
        rows = [
            runs.row(task.name, one, run, task, one, options.out, options.workers) for one in FIRST_SCENES
        ]
        case = f"{task.name} with fixed horizons"
        alone = [runs.row(case, seed, replay.run, pool, baseline, episodes, seed) for seed in replay.SEEDS]
        judged, start = (
            [task.cells[f"learnt {one}"] for one in FIRST_SCENES],
            task.fixed("reporting", baseline),
        )
        each = (f"{figures(cell)}, `{row['verdict']}`" for cell, row in zip(judged, rows, strict=True))
        fixed = mean_of([task.fixed("reporting", row["leader"]) for row in alone])
        changes = against(mean_of(judged), start), against(fixed, start)
        table.append((f"`{task.name}`", f"`fixed:{baseline}`: {figures(start)}", "; ".join(each), *changes))
    print_table(("Task", "Baseline", "Each run", "Change", "With fixed horizons alone"), table)


if __name__ == "__main__":
    main()
