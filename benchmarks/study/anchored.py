"""The default recipe against the best fixed horizon, on all four benchmarks and at three sizes.

Every measured cell is kept in results/, and is not measured again: delete it there to do so. Run it from the
repository's root, Meta-World with `PYTHONPATH=.venv/metaworld`. All of it takes about two hours of one core.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from measuring import Runs, difference, per_scene

from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.results import EpisodeResult
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.verdict import judge
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.plugins.franka.tasks import TASKS, TELEOP_TASKS
from pav_core.records.files import replace_file
from pav_core.records.seeds import TRAINING, TUNING
from pav_core.rollouts.bag import episode_path, read_episode, write_episode
from pav_core.rollouts.blocks import Blocks
from pav_core.verifier.anchored.recipe import AnchoredSettings
from pav_core.verifier.anchored.training import train_anchored
from pav_core.verifier.anchored.watching import add_watch
from pav_core.verifier.card import CARD_FILE, Card, read_card
from pav_core.verifier.dataset import Queries
from pav_core.verifier.verdict import DEPLOY, TOLERANCE

REPORTING = range(5_000_000, 6_000_000)
SIZES = (50, 200, 1000)
"""Rollouts a task. Each size adds a round, recorded around the verifier of the size before."""
SEEDS = (0, 1, 2)
"""Each has training scenes of its own."""
SWEPT_SCENES = TUNING[:200]


@dataclass(frozen=True)
class Unit:
    """The tasks that one policy, and so one verifier, serves."""

    name: str
    policy: str
    tasks: tuple[str, ...]
    horizons: tuple[int, ...]
    """Among which the baseline is chosen."""
    stride: int = 5
    scenes: int = 300
    """For reporting, of each task."""


def _metaworld(name: str, task: str) -> Unit:
    policy = f"python:examples/metaworld/policy.py:{name}"
    return Unit(name, policy, (f"gym:examples.metaworld.task:{task}-v0",), (2, 4, 8, 12, 16, 24, 32), 4)


_PUSHT = "python:examples/pusht/policy.py:act", ("gym:examples.pusht.task:PushT-v0",)
BENCHMARKS = {
    "scripted": [Unit("scripted", "builtin", tuple(TASKS), (5, 7, 10, 15))],
    "teleop": [Unit("teleop", "builtin:teleop", tuple(TELEOP_TASKS), (5, 10, 15, 20, 30, 50))],
    "pusht": [Unit("pusht", *_PUSHT, (2, 4, 6, 8, 12, 16, 24, 32), 4, 600)],
    "metaworld": [
        _metaworld("pick_place", "PickPlace"),
        _metaworld("peg_insert_side", "PegInsertSide"),
        _metaworld("shelf_place", "ShelfPlace"),
    ],
}


@dataclass
class Study:
    unit: Unit
    folder: Path
    """For bags and verifiers, which can be made again."""
    results: Path
    workers: int
    scenes: range
    """Reporting scenes, or tuning scenes while the recipe is being developed."""
    first_training_scene: int = TRAINING.start
    latency: float = 0.0
    prefetch: Prefetch = SYNCHRONOUS

    @classmethod
    def open(cls, unit: Unit, options: argparse.Namespace) -> "Study":
        """From those of `add_study_options`."""
        folder, file = options.out.resolve() / unit.name, f"{unit.name}.json"
        if options.develop:
            folder /= "develop"
            return cls(unit, folder, folder / file, options.workers, TUNING[1000:][: unit.scenes], 500_000)
        return cls(unit, folder, options.results / file, options.workers, REPORTING[: unit.scenes])

    @cached_property
    def cells(self) -> dict[str, Any]:
        return json.loads(self.results.read_bytes()) if self.results.exists() else {}

    @cached_property
    def baseline(self) -> int:
        def rank(horizon: int) -> tuple[float, int]:
            run = self.measure(f"tuning fixed:{horizon}", lambda: f"fixed:{horizon}", SWEPT_SCENES)
            return per_scene([run])[:, 0].mean(), horizon

        return max(self.unit.horizons, key=rank)

    def fixed(self) -> list[EpisodeResult]:
        return self.measure(f"fixed:{self.baseline}", lambda: f"fixed:{self.baseline}", self.scenes)

    def pav(self, size: int, seed: int, variant: str = "") -> list[EpisodeResult]:
        name = cell_name(size, seed, variant)
        if name not in self.cells:
            card = read_card(folder := self.verifier(size, seed, variant))
            # At a price of 0 the verifier is the baseline, episode for episode.
            spec = f"pav:verifier={folder}"
            run = self._run(spec, self.scenes) if card.operating_point else self.fixed()
            self._keep(name, run, verdict=card.verdict, reason=card.verdict_reason)
        return self._kept(name)

    def verifier(self, size: int, seed: int, variant: str = "") -> Path:
        folder = self.folder / "verifiers" / cell_name(size, seed, variant).replace(" ", "-")
        if not (folder / CARD_FILE).exists():
            queries = Queries.read(map(read_episode, self.bags(size, seed)))
            if variant == "shuffled":
                queries = replace(queries, success=np.random.default_rng(seed).permutation(queries.success))
            settings = AnchoredSettings(seed=seed, direct=variant == "direct")  # type: ignore[call-arg]
            verifier = train_anchored(queries, self.baseline, settings)
            add_watch(verifier, queries, Blocks.read(self.bags(SIZES[0], seed))).save(folder)
        return folder

    def bags(self, size: int, seed: int) -> list[Path]:
        before = max((smaller for smaller in SIZES if smaller < size), default=0)
        earlier, guide = (self.bags(before, seed), self.verifier(before, seed)) if before else ([], None)
        if guide and not read_card(guide).operating_point:
            guide = None  # It is the baseline, and so the bags stay good when the recipe changes.
        first = self.first_training_scene + 10_000 * seed
        jobs = [
            Job(task, "explore", first + n, images=not before)
            for task in self.unit.tasks
            for n in range(before, size)
        ]
        with self.runner(guide, self.baseline) as runner:
            return earlier + list(runner.map(partial(_record, self.folder / "bags"), jobs))

    def measure(self, name: str, spec: Callable[[], str], scenes: range) -> list[EpisodeResult]:
        if name not in self.cells:
            self._keep(name, self._run(spec(), scenes))
        return self._kept(name)

    def _run(self, spec: str, scenes: range) -> list[EpisodeResult]:
        with self.runner() as runner:
            return evaluate(runner, self.unit.tasks, [spec], scenes)

    def runner(self, verifier: Path | None = None, baseline: int | None = None) -> Runner:
        unit = self.unit
        setup = Setup(unit.policy, verifier, tasks=unit.tasks, baseline=baseline, stride=unit.stride)
        return Runner(replace(setup, latency=self.latency, prefetch=self.prefetch), self.workers)

    def _keep(self, name: str, run: Sequence[EpisodeResult], **facts: str) -> None:
        successes = "".join(str(int(one.succeeded)) for one in run)
        del self.cells  # Another run may have added some meanwhile.
        self.cells[name] = facts | {
            "successes": successes,
            "queries": " ".join(str(one.queries) for one in run),
        }
        replace_file(self.results, json.dumps(self.cells, indent=1, sort_keys=True) + "\n")

    def _kept(self, name: str) -> list[EpisodeResult]:
        """By task, then scene. Only the outcomes and the numbers of queries are real."""
        successes, queries = self.cells[name]["successes"], self.cells[name]["queries"].split()
        scenes = len(queries) // len(self.unit.tasks)
        return [
            EpisodeResult(
                self.unit.tasks[index // scenes],
                name,
                f"scene {index % scenes}",
                "success" if success == "1" else "failure",
                (0,) * int(count),
            )
            for index, (success, count) in enumerate(zip(successes, queries, strict=True))
        ]


def cell_name(size: int, seed: int, variant: str = "") -> str:
    return f"{variant or 'pav'} {size} seed {seed}"


def _record(folder: Path, worker: Worker, job: Job) -> Path:
    """As `pav collect`, less what the recipe does not read: contexts between queries, and later pictures."""
    if not (path := episode_path(folder, worker.episode_id(job))).exists():
        write_episode(folder, worker.run(replace(job, contexts="context" not in worker.policy.info.signals)))
    return path


def rows(name: str, studies: Sequence[Study], variant: str) -> Iterator[str]:
    """Markdown, of the sizes and seeds that have been measured."""
    if not all(any(cell.startswith("fixed") for cell in study.cells) for study in studies):
        return
    fixed = [[one for study in studies for one in study.fixed()]]
    success, queries, _ = per_scene(fixed).mean(axis=0)
    baselines = ", ".join(f"`fixed:{study.baseline}`" for study in studies)
    yield f"| {name}, {baselines} | | {success:.1f} | {queries:.1f} | | | |"
    for size in SIZES:
        seeds = [
            seed for seed in SEEDS if all(cell_name(size, seed, variant) in one.cells for one in studies)
        ]
        runs: Runs = [[one for study in studies for one in study.pav(size, seed, variant)] for seed in seeds]
        if runs:
            own_success, own_queries, _ = per_scene(runs).mean(axis=0)
            each = ", ".join(f"{per_scene([run])[:, 0].mean():.1f}" for run in runs)
            said = [
                study.cells[cell_name(size, seed, variant)]["verdict"] for study in studies for seed in seeds
            ]
            yield (
                f"| | {size} | {own_success:.1f} ({each}) | {own_queries:.1f} | {difference(runs, fixed)} | "
                f"{100 * (own_queries / queries - 1):+.0f} % | {said.count(DEPLOY)} of {len(said)} |"
            )


def wrong_verdicts(studies: Sequence[Study]) -> str:
    """How often `deploy` was said of verifiers that measured more than the tolerance below their baseline."""
    count = worse = by_training = by_comparison = 0
    for study in studies:
        for name in [name for name, cell in study.cells.items() if "verdict" in cell]:
            run, fixed = study._kept(name), study.fixed()
            count += 1
            if per_scene([run])[:, 0].mean() < per_scene([fixed])[:, 0].mean() - 100 * TOLERANCE:
                worse += 1
                by_training += study.cells[name]["verdict"] == DEPLOY
                # As a user would compare: on 50 scenes of each task.
                groups = {name: _first(run, 50), f"fixed:{study.baseline}": _first(fixed, 50)}
                by_comparison += judge(groups, name, Card.model_construct()).answer == DEPLOY  # type: ignore[call-arg]
    return (
        f"{worse} of {count} verifiers were more than {100 * TOLERANCE:.0f} points worse. Of these, training "
        f"said deploy for {by_training}, and a comparison on 50 scenes a task for {by_comparison}."
    )


def _first(run: Sequence[EpisodeResult], scenes: int) -> list[EpisodeResult]:
    return [one for one in run if int(one.scene.split()[1]) < scenes]


def add_study_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--develop", action="store_true", help="other training scenes, and tuning scenes")
    parser.add_argument("--out", type=Path, default=Path("runs/anchored"))
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    parser.add_argument("--workers", type=int, default=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help=f"to measure, of {', '.join(BENCHMARKS)}; none prints")
    parser.add_argument("--size", type=int, nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    parser.add_argument("--variant", choices=("direct", "shuffled"), default="", help="ablation, or labels")
    add_study_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - BENCHMARKS.keys():
        parser.error(f"unknown benchmark {min(unknown)!r}")
    studies = {name: [Study.open(unit, arguments) for unit in units] for name, units in BENCHMARKS.items()}
    for seed in arguments.seed:
        for study in (study for name in arguments.benchmarks for study in studies[name]):
            study.fixed()
            for size in arguments.size:
                study.pav(size, seed, arguments.variant)
    print("| Benchmark | Rollouts | Success | Queries | Points | Queries | `deploy` |\n" + "| --- " * 7 + "|")
    for name, group in studies.items():
        print(*rows(name, group, arguments.variant), sep="\n")
    print(wrong_verdicts([study for group in studies.values() for study in group]))


if __name__ == "__main__":
    main()
