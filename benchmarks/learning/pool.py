"""Real episodes at fixed horizons, kept so that many runs of `learn` can draw from them.

Each task has two pools on different scenes: runs learn from one, and what they learnt is judged on the other.
Run this from the repository's root, Meta-World with `PYTHONPATH=.venv/metaworld`. It resumes.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.records.files import replace_file

POOLS = Path(__file__).with_name("pools")
SCENES = {"learning": range(700_000, 700_300), "judging": range(6_000_000, 6_000_300)}
_TO_32 = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


@dataclass(frozen=True)
class Benchmark:
    task: str
    policy: str
    horizons: tuple[int, ...]
    """All that `learn` can reach from any of them. The last is the whole chunk."""


def _metaworld(task: str, policy: str) -> Benchmark:
    return Benchmark(
        f"gym:examples.metaworld.task:{task}-v0", f"python:examples/metaworld/policy.py:{policy}", _TO_32
    )


BENCHMARKS = {
    "pusht": Benchmark("gym:examples.pusht.task:PushT-v0", "python:examples/pusht/policy.py:act", _TO_32),
    "pick_place": _metaworld("PickPlace", "pick_place"),
    "peg_insert_side": _metaworld("PegInsertSide", "peg_insert_side"),
    "shelf_place": _metaworld("ShelfPlace", "shelf_place"),
    **{
        task: Benchmark(task, "builtin", (*_TO_32, 50))
        for task in ("place_cube", "stack_cubes", "press_button")
    },
    **{task: Benchmark(task, "builtin:teleop", (*_TO_32, 50)) for task in ("teleop_stack", "teleop_press")},
}


def stored(name: str, pool: str, horizon: int) -> list[tuple[bool, int]]:
    """Success and queries of the episodes so far. A file holds the queries, negated for a failure."""
    path = POOLS / f"{name}.json"
    cells = json.loads(path.read_bytes()) if path.exists() else {}
    return [(int(word) > 0, abs(int(word))) for word in cells.get(f"{pool} fixed:{horizon}", "").split()]


def fill(runner: Runner, name: str, pool: str, horizon: int, size: int) -> None:
    seeds = SCENES[pool][len(stored(name, pool, horizon)) : size]
    words = list(runner.map(_run, [Job(BENCHMARKS[name].task, f"fixed:{horizon}", seed) for seed in seeds]))
    path, cell = POOLS / f"{name}.json", f"{pool} fixed:{horizon}"
    cells = json.loads(path.read_bytes()) if path.exists() else {}
    cells[cell] = " ".join([*cells.get(cell, "").split(), *words])
    POOLS.mkdir(exist_ok=True)
    replace_file(path, json.dumps(cells, indent=1).encode())


def _run(worker: Worker, job: Job) -> str:
    record = worker.run(job)
    return str(max(len(record.decisions), 1) * (1 if record.outcome == "success" else -1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--pool", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--horizons", type=int, nargs="+")
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    for name in options.names:
        benchmark = BENCHMARKS[name]
        with Runner(Setup(benchmark.policy, tasks=(benchmark.task,)), options.workers) as runner:
            for pool in options.pool:
                for horizon in reversed(options.horizons or benchmark.horizons):
                    fill(runner, name, pool, horizon, options.episodes)
                    wins = [success for success, _ in stored(name, pool, horizon)]
                    print(f"{name} {pool} fixed:{horizon}: {sum(wins)} of {len(wins)}", flush=True)


if __name__ == "__main__":
    main()
