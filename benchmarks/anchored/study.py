"""The default recipe against each task's own best fixed horizon. It resumes."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.cells import Cell, Row, against, figures, joined, mean_of, print_table, row_of
from benchmarks.tasks import BENCHMARKS, SCENES, Task, chosen, study_parser
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.training import survey, train
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.records.seeds import TRAINING
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.anchored.model import AnchoredModel
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.card import CARD_FILE
from pav_core.verifier.interface import TrainingRun

SIZES = (50, 200, 1000)
"""Rollouts of a task. Each size adds a round, recorded around the verifier of the size before."""
SEEDS = (20, 21, 22, 23, 24)
"""Each has training scenes of its own. The seeds below 20 served to develop the recipe."""
REPORTING = SCENES["reporting"]


@dataclass
class Study:
    """Of one task."""

    task: Task
    out: Path
    """For bags and verifiers, which can be made again."""
    workers: int = 1
    latency: float = 0.0
    prefetch: Prefetch = SYNCHRONOUS
    images: bool = False
    """Whether the first round has pictures. The cut then watches them, which triples the time."""

    @classmethod
    def open(cls, task: Task, options: argparse.Namespace) -> "Study":
        return cls(task, options.out.resolve() / task.name, options.workers)

    def pav(self, size: int, seed: int) -> Cell:
        name = cell_name(size, seed)
        return self.task.cells.first(name, len(REPORTING)) or self.measure(
            name, f"pav:verifier={self.verifier(size, seed)}", REPORTING
        )

    def verifier(self, size: int, seed: int) -> Path:
        folder = self.out / f"verifier-{size}-{seed}"
        if not (folder / CARD_FILE).exists():
            train_on(self.bags(size, seed), folder, self.task.baseline, {"seed": seed})
        return folder

    def bags(self, size: int, seed: int) -> list[Path]:
        before = max((smaller for smaller in SIZES if smaller < size), default=0)
        earlier, guide = (self.bags(before, seed), self.verifier(before, seed)) if before else ([], None)
        return earlier + self.record(
            TRAINING[10_000 * seed :][before:size], guide, images=self.images and not before
        )

    def record(self, scenes: range, guide: Path | None = None, *, images: bool = False) -> list[Path]:
        """Around the verifier `guide`, or else around the baseline."""
        jobs = [Job(self.task.task, "explore", scene, images=images) for scene in scenes]
        (self.out / "bags").mkdir(parents=True, exist_ok=True)
        with self.runner(guide, self.task.baseline) as runner:
            return list(runner.map(partial(_record, self.out / "bags"), jobs))

    def measure(self, name: str, spec: str, scenes: range, task: str = "") -> Cell:
        with self.runner() as runner:
            return self.task.cells.measure(
                name,
                scenes,
                lambda some: runner.map(_measure, [Job(task or self.task.task, spec, one) for one in some]),
            )

    def runner(self, verifier: Path | None = None, baseline: int | None = None) -> Runner:
        task, timing = self.task, {"latency": self.latency, "prefetch": self.prefetch}
        setup = Setup(
            task.policy, verifier, tasks=(task.task,), baseline=baseline, stride=task.stride, **timing
        )
        return Runner(setup, self.workers)


def cell_name(size: int, seed: int, variant: str = "anchored") -> str:
    return f"{variant} {size} seed {seed}"


def train_on(bags: Sequence[Path], out: Path, baseline: int, settings: Mapping[str, object]) -> None:
    parsed = AnchoredSettings.model_validate(settings)
    train(survey(bags), AnchoredModel, parsed, TrainingRun(baseline)).save(out)


def _record(folder: Path, worker: Worker, job: Job) -> Path:
    """As `pav collect`, less what the recipe does not read: a policy's own contexts between its queries."""
    if found := list(folder.glob(f"*-{job.seed:07d}-*")):
        return found[0]
    contexts = "context" not in worker.policy.info.signals
    return write_episode(folder, worker.run(replace(job, contexts=contexts)))


def _measure(worker: Worker, job: Job) -> Row:
    """`alarm` is the step of the first one, or -1."""
    record = worker.run(job)
    alarm = next((decision.step for decision in record.decisions if decision.choice.alarm), -1)
    cuts = sum(check.cut for check in record.checks)
    return row_of(record) | {"steps": len(record.steps), "cuts": cuts, "alarm": alarm}


def measured(task: Task, size: int, variant: str = "anchored") -> list[Cell]:
    """Of those training seeds that have been measured."""
    cells = (task.cells.first(cell_name(size, seed, variant), len(REPORTING)) for seed in SEEDS)
    return list(filter(None, cells))


def rows(name: str, tasks: Sequence[Task]) -> Iterator[Sequence[object]]:
    """Several tasks also get a row together."""
    for size in SIZES:
        pairs = []
        for task in tasks:
            if cells := measured(task, size):
                own, fixed = mean_of(cells), task.fixed("reporting", task.baseline)
                pairs.append((own, fixed))
                baseline = f"`fixed:{task.baseline}`: {figures(fixed)}"
                yield f"`{task.name}`", size, len(cells), baseline, figures(own), against(own, fixed)
        if len(pairs) == len(tasks) > 1:
            own, fixed = map(joined, zip(*pairs, strict=True))
            yield f"**All of `{name}`**", size, "", figures(fixed), figures(own), f"**{against(own, fixed)}**"


def anchored_parser(description: str | None) -> argparse.ArgumentParser:
    parser = study_parser(description, "anchored")
    parser.add_argument(
        "--size", type=int, nargs="+", choices=SIZES, default=[200], help="rollouts of a task"
    )
    parser.add_argument("--seed", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    return parser


def main() -> None:
    options = anchored_parser(__doc__).parse_args()
    for seed in options.seed:
        for task in chosen(options):
            for size in options.size:
                Study.open(task, options).pav(size, seed)
    header = "Task", "Rollouts", "Seeds", "Baseline", "Verifier", "Change"
    print_table(header, [row for name, tasks in BENCHMARKS.items() for row in rows(name, tasks)])


if __name__ == "__main__":
    main()
