"""The cut on the disturbed tasks, and the alarm on all four benchmarks, each beside its peers.

The verifiers are those of anchored.py, and it is run and resumed in the same way. `cut` takes about a quarter
of an hour of one core, and the alarm a minute or two for each verifier.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from time import perf_counter

import numpy as np
from anchored import BENCHMARKS, REPORTING, SIZES, Study, Unit

from pav_core.envs.seeds import TUNING
from pav_core.evaluation.statistics import student_interval
from pav_core.example.tasks import DISTURBED_TASKS, TASKS
from pav_core.policies.contexts import build_context
from pav_core.records.files import replace_file
from pav_core.records.observation import Observation
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.queries import Queries
from pav_core.verifier.anchored.alarm import FALSE_ALARMS
from pav_core.verifier.anchored.recipe import AnchoredVerifier
from pav_core.verifier.card import read_card
from pav_core.workers.runner import Runner
from pav_core.workers.worker import Job, Setup, Worker

WITH_CUT, WITHOUT_CUT = "pav", "pav:watch=false"
FIXED = ("fixed:5", "fixed:7", "fixed:10", "fixed:15")
COLUMNS = ("success", "queries", "cuts", "steps", "limit", "alarm")
"""Of each episode. The last is the step of its alarm, or -1."""
_BATCH = 25
"""Scenes, after which the results are kept."""

Run = dict[str, np.ndarray]
"""By column, each (tasks, scenes)."""


@dataclass
class Watched:
    study: Study
    size: int
    results: Path

    @cached_property
    def cells(self) -> dict[str, dict[str, str]]:
        return json.loads(self.results.read_bytes()) if self.results.exists() else {}

    @cached_property
    def verifier(self) -> Path:
        """With the timer's limits in its cells: each task's from all of its training successes."""
        if self._name("timer") not in self.cells:
            queries = Queries.read(map(read_episode, self.study.bags(self.size, 0)))
            lengths = {
                task: queries.length[queries.success & (queries.task == index)]
                for index, task in enumerate(queries.tasks)
            }
            self._keep("timer", {task: str(_conformal(one)) for task, one in lengths.items()})
        return self.study.verifier(self.size, 0)

    def measure(self, spec: str, tasks: Sequence[str], scenes: range) -> None:
        name = _cell(spec, tasks)
        while (done := self.run(spec, tasks)["success"].shape[1]) < len(scenes):
            jobs = [Job(task, spec, scene) for scene in scenes[done : done + _BATCH] for task in tasks]
            with self._runner(self.verifier if spec.startswith("pav") else None) as runner:
                rows = np.array(list(runner.map(_measure, jobs)))
            kept = self.cells.get(self._name(name), {})
            columns = zip(COLUMNS, rows.T, strict=True)
            self._keep(
                name, {key: " ".join([*kept.get(key, "").split(), *map(str, new)]) for key, new in columns}
            )

    def run(self, spec: str, tasks: Sequence[str]) -> Run:
        """As far as it has been measured."""
        cell = self.cells.get(self._name(_cell(spec, tasks)), {})
        return {key: np.array(cell.get(key, "").split(), int).reshape(-1, len(tasks)).T for key in COLUMNS}

    def timer(self) -> np.ndarray:
        """(tasks, 1): the steps after which the timer goes off."""
        return np.array([[int(self.cells[self._name("timer")][task])] for task in self.study.unit.tasks])

    def _name(self, name: str) -> str:
        return f"{name}, from {self.size} rollouts" if name.startswith(("pav", "timer")) else name

    def _keep(self, name: str, cell: dict[str, str]) -> None:
        self.cells[self._name(name)] = cell
        replace_file(self.results, json.dumps(self.cells, indent=1, sort_keys=True) + "\n")

    def _runner(self, verifier: Path | None) -> Runner:
        unit = self.study.unit
        setup = Setup(unit.policy, verifier, tasks=unit.tasks, stride=unit.stride)
        return Runner(setup, self.study.workers)


def _cell(spec: str, tasks: Sequence[str]) -> str:
    name = "corrector" if spec.startswith("corrector") else spec
    return f"{name} disturbed" if tasks[0] in DISTURBED_TASKS else name


def _measure(worker: Worker, job: Job) -> tuple[int, ...]:
    record = worker.run(job)
    alarm = next((decision.step for decision in record.decisions if decision.choice.alarm), -1)
    counts = len(record.decisions), sum(check.cut for check in record.checks), len(record.steps)
    return int(record.outcome == "success"), *counts, record.info.max_steps, alarm


def _conformal(lengths: np.ndarray) -> int:
    rank = int(np.ceil((len(lengths) + 1) * (1 - FALSE_ALARMS)))
    return int(np.sort(lengths)[rank - 1]) if rank <= len(lengths) else 10**9


def costs(watched: Watched) -> str:
    """Median times in one episode."""
    verifier = AnchoredVerifier.load(watched.verifier, card := read_card(watched.verifier))
    assert verifier.expectation
    with closing(Worker(Setup(verifier=watched.verifier))) as worker:
        record = worker.run(Job("stack_cubes", WITH_CUT, TUNING.start, images=True))
    block, checks = record.decisions[0].actions[None, : card.stride], []
    for boundary in record.boundaries.values():
        start = perf_counter()
        seen = build_context(card.watch_source, Observation(boundary.images or {}, boundary.state, ""))
        verifier.expectation.surprise(seen, block, seen)
        checks.append(perf_counter() - start)
    query, choice = np.median(
        [(one.policy_seconds, one.selector_seconds) for one in record.decisions], axis=0
    )
    check, choice, query = 1e3 * np.array([np.median(checks), choice, query])
    return f"A check takes {check:.1f} ms, a choice {choice:.1f} ms and the policy's reply {query:.1f} ms."


def cut_rows(watched: Watched) -> Iterator[str]:
    """Markdown. Differences are on the scenes that both selectors have run, with Student's 95 % interval."""
    yield "| Tasks | Selector | Episodes | Success | Queries | Cuts | `pav` against it: points | queries |"
    yield "| --- " * 8 + "|"
    for name, tasks in (("disturbed", tuple(DISTURBED_TASKS)), ("undisturbed", tuple(TASKS))):
        own = watched.run(WITH_CUT, tasks)
        for spec in (WITH_CUT, WITHOUT_CUT, *FIXED, "corrector"):
            if not (run := watched.run(spec, tasks))["success"].size:
                continue
            against = " | "
            if spec != WITH_CUT and (shared := min(own["success"].shape[1], run["success"].shape[1])):
                gains = 100 * (own["success"][:, :shared] - run["success"][:, :shared]).ravel()
                low, high = student_interval(gains.tolist()) or (np.nan, np.nan)
                ratio = own["queries"][:, :shared].sum() / run["queries"][:, :shared].sum()
                against = f"{gains.mean():+.1f} ± {(high - low) / 2:.1f} | {100 * (ratio - 1):+.0f} %"
            yield (
                f"| {name} | `{spec}` | {run['success'].size} | {100 * run['success'].mean():.1f} | "
                f"{run['queries'].mean():.1f} | {run['cuts'].mean():.2f} | {against} |"
            )


def alarm_rows(units: Sequence[Watched]) -> Iterator[str]:
    """Markdown, in %. Each cell gives the alarm, and then the timer."""
    yield "| Tasks | Successes | False alarms | Failures | Caught before half the limit | Caught at all |"
    yield "| --- " * 6 + "|"
    for watched in units:
        if not (run := watched.run(WITH_CUT, watched.study.unit.tasks))["success"].size:
            continue
        good, timer = run["success"] == 1, np.where(run["steps"] > watched.timer(), watched.timer(), -1)
        cells = [
            " / ".join(
                f"{100 * ((steps >= 0) & (steps < before))[episodes].mean():.0f}"
                for steps in (run["alarm"], timer)
            )
            for episodes, before in ((good, np.inf), (~good, run["limit"] / 2), (~good, np.inf))
        ]
        row = watched.study.unit.name, good.sum(), cells[0], (~good).sum(), *cells[1:]
        yield f"| {' | '.join(map(str, row))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = f"cut, or for the alarm {', '.join(BENCHMARKS)}"
    parser.add_argument("parts", nargs="*", help=f"to measure: {parts}; none prints")
    parser.add_argument("--size", type=int, choices=SIZES, default=200, help="rollouts a task")
    parser.add_argument("--scenes", type=int, default=200, help="of each task")
    parser.add_argument(
        "--corrector", metavar="SPEC", help="as `pav tune` chose it, to measure beside the cut"
    )
    parser.add_argument("--develop", action="store_true", help="other training scenes, and tuning scenes")
    parser.add_argument("--out", type=Path, default=Path("runs/anchored"))
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {"cut", *BENCHMARKS}:
        parser.error(f"unknown part {min(unknown)!r}")
    scenes = (TUNING[1000:] if arguments.develop else REPORTING)[: arguments.scenes]

    def open_unit(unit: Unit) -> Watched:
        folder, file = arguments.out.resolve() / unit.name, f"{unit.name}.json"
        study = Study(unit, folder, arguments.results / file, arguments.workers, scenes)
        if arguments.develop:
            folder /= "develop"
            study = replace(study, folder=folder, results=folder / file, first_training_scene=500_000)
        return Watched(study, arguments.size, study.results.with_name(f"watch-{file}"))

    units = {name: list(map(open_unit, group)) for name, group in BENCHMARKS.items()}
    [scripted] = units["scripted"]
    for part in arguments.parts:
        if part == "cut":
            print(costs(scripted))
            # Scene by scene, so that whatever has been measured is paired.
            for count in range(_BATCH, len(scenes) + _BATCH, _BATCH):
                for spec in (WITH_CUT, WITHOUT_CUT, *FIXED, *filter(None, [arguments.corrector])):
                    scripted.measure(spec, tuple(DISTURBED_TASKS), scenes[:count])
                for spec in (WITH_CUT, WITHOUT_CUT):
                    scripted.measure(spec, tuple(TASKS), scenes[:count])
        for watched in units.get(part, ()):
            watched.measure(WITH_CUT, watched.study.unit.tasks, scenes)
    print(*cut_rows(scripted), "", *alarm_rows([one for group in units.values() for one in group]), sep="\n")


if __name__ == "__main__":
    main()
