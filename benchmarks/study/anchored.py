"""The default recipe against each task's own best fixed horizon, on all four benchmarks.

Measured cells are kept in results/, and a run resumes. With no name, it prints what has been measured. Run it
from the repository's root, Meta-World with `PYTHONPATH=.venv/metaworld`.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from measuring import RESULTS, Cell, Results, against, figures, joined, markdown, mean_of

from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.training import survey, train
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.records.seeds import TRAINING, TUNING
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.anchored.model import AnchoredModel
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.card import CARD_FILE, read_card
from pav_core.verifier.interface import TrainingRun

REPORTING = range(5_000_000, 6_000_000)
SIZES = (50, 200, 1000)
"""Rollouts of a task. Each size adds a round, recorded around the verifier of the size before."""
SEEDS = (0, 1, 2)
"""Each has training scenes of its own."""
SWEPT_SCENES = TUNING[:200]


@dataclass(frozen=True)
class Task:
    name: str
    task: str
    policy: str
    horizons: tuple[int, ...]
    """Among which the baseline is chosen."""
    stride: int = 5
    scenes: int = 300
    """For reporting."""


def _franka(policy: str, horizons: tuple[int, ...], *names: str) -> list[Task]:
    return [Task(name, name, policy, horizons) for name in names]


def _metaworld(name: str, task: str) -> Task:
    policy = f"python:examples/metaworld/policy.py:{name}"
    return Task(name, f"gym:examples.metaworld.task:{task}-v0", policy, (2, 4, 8, 12, 16, 24, 32), 4)


_PUSHT = "gym:examples.pusht.task:PushT-v0", "python:examples/pusht/policy.py:act"
BENCHMARKS = {
    "first": _franka("builtin", (5, 7, 10, 15, 35), "place_cube", "stack_cubes", "press_button"),
    "second": _franka("builtin:teleop", (5, 10, 15, 20, 30, 35, 50), "teleop_stack", "teleop_press"),
    "pusht": [Task("pusht", *_PUSHT, (2, 4, 6, 8, 12, 16, 24, 32), 4, 600)],
    "metaworld": [
        _metaworld("pick_place", "PickPlace"),
        _metaworld("peg_insert_side", "PegInsertSide"),
        _metaworld("shelf_place", "ShelfPlace"),
    ],
}
TASKS = {task.name: task for tasks in BENCHMARKS.values() for task in tasks}


@dataclass
class Study:
    """Of one task."""

    task: Task
    folder: Path
    """For bags and verifiers, which can be made again."""
    results: Results
    workers: int = 1
    latency: float = 0.0
    prefetch: Prefetch = SYNCHRONOUS

    @classmethod
    def open(cls, task: Task, options: argparse.Namespace) -> "Study":
        """From those of `add_study_options`."""
        results = Results(options.results / f"{task.name}.json")
        return cls(task, options.out.resolve() / task.name, results, options.workers)

    @cached_property
    def baseline(self) -> int:
        """The best on the tuning scenes, and the longest of equals."""

        def rank(horizon: int) -> tuple[float, int]:
            cell = self.measure(f"tuning fixed:{horizon}", f"fixed:{horizon}", SWEPT_SCENES)
            return cell["success"].mean(), horizon

        return max(self.task.horizons, key=rank)

    @property
    def scenes(self) -> range:
        return REPORTING[: self.task.scenes]

    def fixed(self) -> Cell:
        return self.measure(f"fixed:{self.baseline}", f"fixed:{self.baseline}", self.scenes)

    def pav(self, size: int, seed: int) -> Cell:
        name = cell_name(size, seed)
        return self.results.get(name, len(self.scenes)) or self.measure(
            name, f"pav:verifier={self.verifier(size, seed)}", self.scenes
        )

    def verifier(self, size: int, seed: int) -> Path:
        folder = self.folder / f"verifier-{size}-{seed}"
        if not (folder / CARD_FILE).exists():
            train_on(self.bags(size, seed), folder, self.baseline, {"seed": seed})
        return folder

    def bags(self, size: int, seed: int) -> list[Path]:
        """The first round has pictures, for the cut."""
        before = max((smaller for smaller in SIZES if smaller < size), default=0)
        earlier, guide = (self.bags(before, seed), self.verifier(before, seed)) if before else ([], None)
        guide = guide if guide and read_card(guide).operating_point else None
        return earlier + self.record(TRAINING[10_000 * seed :][before:size], guide, images=not before)

    def record(self, scenes: range, guide: Path | None = None, *, images: bool = False) -> list[Path]:
        """Around the verifier `guide`, or else around the baseline."""
        jobs = [Job(self.task.task, "explore", scene, images=images) for scene in scenes]
        (self.folder / "bags").mkdir(parents=True, exist_ok=True)
        with self.runner(guide, self.baseline) as runner:
            return list(runner.map(partial(_record, self.folder / "bags"), jobs))

    def measure(self, name: str, spec: str, scenes: range, task: str = "") -> Cell:
        with self.runner() as runner:
            return self.results.measure(
                name,
                scenes,
                lambda some: list(
                    runner.map(_measure, [Job(task or self.task.task, spec, one) for one in some])
                ),
            )

    def runner(self, verifier: Path | None = None, baseline: int | None = None) -> Runner:
        task = self.task
        setup = Setup(task.policy, verifier, tasks=(task.task,), baseline=baseline, stride=task.stride)
        return Runner(replace(setup, latency=self.latency, prefetch=self.prefetch), self.workers)


def cell_name(size: int, seed: int, variant: str = "pav") -> str:
    return f"{variant} {size} seed {seed}"


def train_on(bags: Sequence[Path], out: Path, baseline: int, settings: Mapping[str, object]) -> None:
    train(survey(bags), AnchoredModel, AnchoredSettings.model_validate(settings), TrainingRun(baseline)).save(
        out
    )


def _record(folder: Path, worker: Worker, job: Job) -> Path:
    """As `pav collect`, less what the recipe does not read: a policy's own contexts between its queries."""
    if found := list(folder.glob(f"*-{job.seed:07d}-*")):
        return found[0]
    return write_episode(
        folder, worker.run(replace(job, contexts="context" not in worker.policy.info.signals))
    )


def _measure(worker: Worker, job: Job) -> tuple[int, ...]:
    record = worker.run(job)
    alarm = next((decision.step for decision in record.decisions if decision.choice.alarm), -1)
    cuts = sum(check.cut for check in record.checks)
    return record.outcome == "success", len(record.decisions), len(record.steps), cuts, alarm


def rows(name: str, studies: Sequence[Study]) -> Iterator[list[object]]:
    """For each size, those training seeds that have been measured. Several tasks also get a row together."""
    for size in SIZES:
        pairs = []
        for study in studies:
            cells = [study.results.get(cell_name(size, seed), len(study.scenes)) for seed in SEEDS]
            if measured := list(filter(None, cells)):
                pairs.append((own := mean_of(measured), fixed := study.fixed()))
                baseline = f"`fixed:{study.baseline}`: {figures(fixed)}"
                yield [
                    f"`{study.task.name}`",
                    size,
                    len(measured),
                    baseline,
                    figures(own),
                    against(own, fixed),
                ]
        if len(pairs) == len(studies) > 1:
            own, fixed = map(joined, zip(*pairs, strict=True))
            yield [
                f"**All of `{name}`**",
                size,
                "",
                figures(fixed),
                figures(own),
                f"**{against(own, fixed)}**",
            ]


def add_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/anchored"), help="for bags and verifiers")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--workers", type=int, default=1)


def named_tasks(parser: argparse.ArgumentParser, names: Sequence[str]) -> list[Task]:
    if unknown := set(names) - {*BENCHMARKS, *TASKS}:
        parser.error(f"unknown benchmark or task {min(unknown)!r}")
    return [task for name in names for task in BENCHMARKS.get(name) or [TASKS[name]]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"to measure: {', '.join(BENCHMARKS)}, or tasks of theirs")
    parser.add_argument("--size", type=int, nargs="*", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    add_study_options(parser)
    options = parser.parse_args()
    for seed in options.seed:
        for study in (Study.open(task, options) for task in named_tasks(parser, options.names)):
            study.fixed()
            for size in options.size:
                study.pav(size, seed)
    studies = {name: [Study.open(task, options) for task in tasks] for name, tasks in BENCHMARKS.items()}
    header = (
        "Task",
        "Rollouts",
        "Seeds",
        "Baseline: success, queries",
        "Verifier",
        "Change in points, in queries",
    )
    print(markdown(header, [row for name, group in studies.items() for row in rows(name, group)]))


if __name__ == "__main__":
    main()
