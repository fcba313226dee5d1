"""Real episodes at fixed horizons, kept so that many runs of `learn` can draw from them.

Each task has two pools on different scenes: runs learn from one, and what they learnt is judged on the other.
Run this from the repository's root, Meta-World with `PYTHONPATH=.venv/metaworld`. It resumes.
"""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.records.files import replace_file

POOLS = Path(__file__).with_name("pools")
SCENES = {"learning": range(700_000, 700_200), "judging": range(6_000_000, 6_000_300)}
_FIRST_LOOK = 30
"""A short horizon at which the policy stalls is costly to run and seldom drawn, so it gets only so many."""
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


def success(name: str, pool: str, horizon: int) -> float:
    if not (episodes := stored(name, pool, horizon)):
        sys.exit(f"Run first: pool.py {name} --{pool} {horizon}")
    return float(np.mean([won for won, _ in episodes]))


def stalls(name: str, horizon: int) -> bool:
    """Whether it is short, and its first episodes succeeded under 0.6 times as often as a longer one's."""
    longer = [success(name, "learning", other) for other in BENCHMARKS[name].horizons if other > horizon]
    first = np.mean([won for won, _ in stored(name, "learning", horizon)[:_FIRST_LOOK]])
    return bool(horizon <= 8 and first < 0.6 * max(longer, default=0))


def fill(runner: Runner, name: str, pool: str, horizon: int, size: int) -> None:
    seeds = SCENES[pool][len(stored(name, pool, horizon)) : size]
    words = list(map(str, episodes_of(runner, name, f"fixed:{horizon}", seeds)))
    path, cell = POOLS / f"{name}.json", f"{pool} fixed:{horizon}"
    cells = json.loads(path.read_bytes()) if path.exists() else {}
    cells[cell] = " ".join([*cells.get(cell, "").split(), *words])
    POOLS.mkdir(exist_ok=True)
    replace_file(path, json.dumps(cells, indent=1).encode())


def episodes_of(runner: Runner, name: str, selector: str, seeds: range) -> list[int]:
    """The queries of each, negated for a failure."""
    return list(runner.map(_run, [Job(BENCHMARKS[name].task, selector, seed) for seed in seeds]))


def _run(worker: Worker, job: Job) -> int:
    record = worker.run(job)
    return max(len(record.decisions), 1) * (1 if record.outcome == "success" else -1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--learning", type=int, nargs="+", metavar="N", help="only these horizons")
    parser.add_argument("--judging", type=int, nargs="+", metavar="N", help="the judging pool instead")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    pool = "judging" if options.judging else "learning"
    for name in options.names:
        benchmark = BENCHMARKS[name]
        with Runner(Setup(benchmark.policy, tasks=(benchmark.task,)), options.workers) as runner:
            for horizon in options.judging or options.learning or reversed(benchmark.horizons):
                fill(runner, name, pool, horizon, _FIRST_LOOK)
                if options.judging or not stalls(name, horizon):
                    fill(runner, name, pool, horizon, len(SCENES[pool]))
                print(f"{name} {pool} fixed:{horizon}: {success(name, pool, horizon):.1%}", flush=True)


if __name__ == "__main__":
    main()
