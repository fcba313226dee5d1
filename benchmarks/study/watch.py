"""The cut on the disturbed tasks, and the alarm on all four benchmarks, each beside its peers.

The verifiers are those of anchored.py, and it is run and resumed in the same way. `cut` takes about half an
hour of one core, and the alarm a minute or two for each verifier.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
from anchored import BENCHMARKS, SEEDS, SIZES, Study, add_study_options, cell_name
from rivals import completed, tuned

from pav_core.evaluation.statistics import student_interval
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.plugins.franka.tasks import DISTURBED_TASKS, TASKS
from pav_core.policies.contexts import build_context
from pav_core.records.files import replace_file
from pav_core.records.observation import Observation
from pav_core.records.seeds import TUNING
from pav_core.rollouts.bag import read_episode
from pav_core.verifier.anchored.recipe import AnchoredVerifier
from pav_core.verifier.card import read_card
from pav_core.verifier.dataset import Queries
from pav_core.verifier.monitor.alarm import FALSE_ALARMS

WITH_CUT, WITHOUT_CUT = "pav", "pav:watch=false"
PEERS = ("fixed:5", "fixed:7", "fixed:10", "fixed:15", "corrector")
COLUMNS = ("success", "queries", "cuts", "steps", "limit", "alarm")
"""Of each episode. The last is the step of its alarm, or -1."""

Run = dict[str, np.ndarray]
"""By column, each (training seeds, tasks, scenes)."""


@dataclass
class Watched:
    study: Study
    size: int

    def measure(self, spec: str, tasks: Sequence[str], seed: int) -> None:
        if (name := self._name(spec, tasks, seed)) in self._cells():
            return
        study, verifier = self.study, None
        if spec.startswith("pav"):
            verifier = study.verifier(self.size, seed)
        elif spec == "corrector":
            spec = completed(study, tuned(study, spec))
        setup = Setup(study.unit.policy, verifier, tasks=study.unit.tasks, stride=study.unit.stride)
        with Runner(setup, study.workers) as runner:
            jobs = [Job(task, spec, scene) for task in tasks for scene in study.scenes]
            columns = np.array(list(runner.map(_measure, jobs))).T
        self._keep(name, {key: " ".join(map(str, one)) for key, one in zip(COLUMNS, columns, strict=True)})

    def set_timer(self, seed: int) -> None:
        """Each task's limit comes from all of its training successes."""
        if (name := cell_name(self.size, seed, "timer")) not in self._cells():
            queries = Queries.read(map(read_episode, self.study.bags(self.size, seed)))
            limits = {
                task: str(_conformal(queries.length[queries.success & (queries.task == index)]))
                for index, task in enumerate(queries.tasks)
            }
            self._keep(name, limits)

    def run(self, spec: str, tasks: Sequence[str]) -> Run | None:
        """None until it is measured with every training seed."""
        cells, names = self._cells(), dict.fromkeys(self._name(spec, tasks, seed) for seed in SEEDS)
        if not names.keys() <= cells.keys():
            return None
        shape = len(names), len(tasks), -1
        return {
            key: np.array([cells[name][key].split() for name in names], int).reshape(shape) for key in COLUMNS
        }

    def timers(self) -> np.ndarray | None:
        """(training seeds, tasks, 1): the steps after which the timer goes off."""
        cells, names = self._cells(), [cell_name(self.size, seed, "timer") for seed in SEEDS]
        if not set(names) <= cells.keys():
            return None
        return np.array([[[int(cells[name][task])] for task in self.study.unit.tasks] for name in names])

    def _name(self, spec: str, tasks: Sequence[str], seed: int) -> str:
        name = f"{spec} disturbed" if tasks[0] in DISTURBED_TASKS else spec
        return cell_name(self.size, seed, name) if spec.startswith("pav") else name

    @property
    def _file(self) -> Path:
        return self.study.results.with_name(f"watch-{self.study.results.name}")

    def _cells(self) -> dict[str, dict[str, str]]:
        return json.loads(self._file.read_bytes()) if self._file.exists() else {}

    def _keep(self, name: str, cell: dict[str, str]) -> None:
        replace_file(self._file, json.dumps(self._cells() | {name: cell}, indent=1, sort_keys=True) + "\n")


def _measure(worker: Worker, job: Job) -> tuple[int, ...]:
    record = worker.run(job)
    alarm = next((decision.step for decision in record.decisions if decision.choice.alarm), -1)
    counts = len(record.decisions), sum(check.cut for check in record.checks), len(record.steps)
    return int(record.outcome == "success"), *counts, record.info.max_steps, alarm


def _conformal(lengths: np.ndarray) -> int:
    rank = int(np.ceil((len(lengths) + 1) * (1 - FALSE_ALARMS)))
    return int(np.sort(lengths)[rank - 1]) if rank <= len(lengths) else 10**9


def costs(folder: Path) -> str:
    """Median times of that verifier in one episode."""
    verifier = AnchoredVerifier.load(folder, card := read_card(folder))
    assert verifier.dynamics
    with closing(Worker(Setup(verifier=folder))) as worker:
        record = worker.run(Job("stack_cubes", WITH_CUT, TUNING.start, images=True))
    block, checks = record.decisions[0].actions[None, : card.stride], []
    for boundary in record.boundaries.values():
        start = perf_counter()
        seen = build_context(card.watch_source, Observation(boundary.images or {}, boundary.state, ""))
        verifier.dynamics.surprise(seen, block, seen)
        checks.append(perf_counter() - start)
    query, choice = np.median(
        [(one.policy_seconds, one.selector_seconds) for one in record.decisions], axis=0
    )
    check, choice, query = 1e3 * np.array([np.median(checks), choice, query])
    return f"A check takes {check:.1f} ms, a choice {choice:.1f} ms and the policy's reply {query:.1f} ms."


def cut_rows(watched: Watched) -> Iterator[str]:
    """Markdown. Differences are by scene, between means over the seeds, with Student's 95 % interval."""
    yield "| Tasks | Selector | Success | By task | Queries | Cuts | `pav` against it: points | queries |"
    yield "| --- " * 8 + "|"
    for name, tasks in (("disturbed", tuple(DISTURBED_TASKS)), ("undisturbed", tuple(TASKS))):
        own = watched.run(WITH_CUT, tasks)
        for spec in (WITH_CUT, WITHOUT_CUT, *PEERS):
            if not (own and (run := watched.run(spec, tasks))):
                continue
            gains = 100 * (own["success"].mean(axis=0) - run["success"].mean(axis=0)).ravel()
            low, high = student_interval(gains.tolist()) or (np.nan, np.nan)
            by_task = ", ".join(f"{100 * one:.0f}" for one in run["success"].mean(axis=(0, 2)))
            yield (
                f"| {name} | `{spec}` | {100 * run['success'].mean():.1f} | {by_task} | "
                f"{run['queries'].mean():.1f} | {run['cuts'].mean():.2f} | "
                f"{gains.mean():+.1f} ± {(high - low) / 2:.1f} | "
                f"{100 * (own['queries'].mean() / run['queries'].mean() - 1):+.0f} % |"
            )


def alarm_rows(units: Sequence[Watched]) -> Iterator[str]:
    """Markdown, in % of the episodes of all seeds. Each cell gives the alarm, and then the timer."""
    yield "| Tasks | Successes | False alarms | Failures | Caught before half the limit | Caught at all |"
    yield "| --- " * 6 + "|"
    for watched in units:
        run, timers = watched.run(WITH_CUT, watched.study.unit.tasks), watched.timers()
        if run is None or timers is None:
            continue
        good, timer = run["success"] == 1, np.where(run["steps"] > timers, timers, -1)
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
    parts = f"cut, its peers, or for the alarm {', '.join(BENCHMARKS)}"
    parser.add_argument("parts", nargs="*", help=f"to measure: {parts}; none prints")
    parser.add_argument("--size", type=int, choices=SIZES, default=200, help="rollouts a task")
    parser.add_argument("--seed", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    add_study_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {"cut", "peers", *BENCHMARKS}:
        parser.error(f"unknown part {min(unknown)!r}")

    units = {
        name: [Watched(Study.open(unit, arguments), arguments.size) for unit in group]
        for name, group in BENCHMARKS.items()
    }
    [scripted] = units["scripted"]
    for part in arguments.parts:
        for seed in arguments.seed:
            if part == "cut":
                print(costs(scripted.study.verifier(arguments.size, seed)))
                for spec in (WITH_CUT, WITHOUT_CUT):
                    scripted.measure(spec, tuple(DISTURBED_TASKS), seed)
                    scripted.measure(spec, tuple(TASKS), seed)
            for spec in PEERS if part == "peers" else ():
                scripted.measure(spec, tuple(DISTURBED_TASKS), seed)
            for watched in units.get(part, ()):
                watched.set_timer(seed)
                watched.measure(WITH_CUT, watched.study.unit.tasks, seed)
    print(*cut_rows(scripted), "", *alarm_rows([one for group in units.values() for one in group]), sep="\n")


if __name__ == "__main__":
    main()
