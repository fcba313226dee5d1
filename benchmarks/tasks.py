"""The benchmark tasks, their scenes and their fixed horizons.

Studies run as modules from the repository's root, those on Meta-World with `PYTHONPATH=.venv/metaworld`.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.cells import Cell, Cells, rank, run_job
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.records.seeds import TUNING

SCENES = {"tuning": TUNING[:200], "reporting": range(5_000_000, 5_000_300)}
"""Every choice is made on the first, and every figure that is reported comes from the second."""


@dataclass(frozen=True)
class Task:
    name: str
    task: str
    policy: str
    horizons: tuple[int, ...]
    """Among which the baseline is chosen."""
    chunk_length: int = 50
    stride: int = 5

    @cached_property
    def cells(self) -> Cells:
        return Cells(self.name)

    @cached_property
    def baseline(self) -> int:
        """The best fixed horizon on the tuning scenes."""
        if len(self.horizons) == 1:
            return self.horizons[0]
        return max(self.horizons, key=lambda horizon: rank(self.fixed("tuning", horizon)))

    def fixed(self, part: str, horizon: int, count: int | None = None, workers: int = 1) -> Cell:
        """On the first `count` of the scenes `part`."""
        return self.measure(f"{part} fixed:{horizon}", f"fixed:{horizon}", SCENES[part][:count], workers)

    def measure(self, name: str, spec: str, scenes: range, workers: int = 1) -> Cell:
        if cell := self.cells.first(name, len(scenes)):
            return cell
        with Runner(Setup(self.policy, tasks=(self.task,)), workers) as runner:
            return self.cells.measure(
                name, scenes, lambda some: runner.map(run_job, [Job(self.task, spec, one) for one in some])
            )


def _franka(policy: str, horizons: tuple[int, ...], *names: str) -> list[Task]:
    return [Task(name, name, policy, horizons) for name in names]


def _example(name: str, task: str, policy: str, horizons: tuple[int, ...]) -> Task:
    folder = task.partition(":")[0]
    spec = f"gym:examples.{folder}.task:{task.partition(':')[2]}-v0"
    return Task(name, spec, f"python:examples/{folder}/policy.py:{policy}", horizons, 32, 4)


_TO_32 = (2, 4, 8, 12, 16, 24, 32)
BENCHMARKS = {
    "first": _franka("builtin", (5, 7, 10, 15, 35), "place_cube", "stack_cubes", "press_button"),
    "second": _franka("builtin:teleop", (5, 10, 15, 20, 30, 35, 50), "teleop_stack", "teleop_press"),
    "pusht": [_example("pusht", "pusht:PushT", "act", (2, 4, 6, 8, 12, 16, 24, 32))],
    "metaworld": [
        _example("pick_place", "metaworld:PickPlace", "pick_place", _TO_32),
        _example("peg_insert_side", "metaworld:PegInsertSide", "peg_insert_side", _TO_32),
        _example("shelf_place", "metaworld:ShelfPlace", "shelf_place", _TO_32),
    ],
    "pauses": [
        _example("bin_picking", "pauses:BinPicking", "bin_picking", _TO_32[1:]),
        _example("box_close", "pauses:BoxClose", "box_close", _TO_32[1:]),
    ],
}
TASKS = {task.name: task for tasks in BENCHMARKS.values() for task in tasks}


def named(name: str) -> list[Task]:
    """The tasks of a benchmark, or one task."""
    if name not in BENCHMARKS | TASKS:
        raise argparse.ArgumentTypeError(f"choose among {', '.join(BENCHMARKS | TASKS)}")
    return BENCHMARKS.get(name) or [TASKS[name]]


def study_parser(description: str | None, scratch: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "names", nargs="*", type=named, help="benchmarks or tasks to measure; none only prints"
    )
    parser.add_argument("--out", type=Path, default=Path("runs", scratch), help="for bags and verifiers")
    parser.add_argument("--workers", type=int, default=1)
    return parser


def chosen(options: argparse.Namespace) -> Sequence[Task]:
    return [task for tasks in options.names for task in tasks]
