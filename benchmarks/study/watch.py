"""The cut on the disturbed tasks, and the alarm on all four benchmarks.

The verifiers are those of anchored.py, which also measures their alarms. This measures the cut, resumes in
the same way, and prints both tables.
"""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from anchored import BENCHMARKS, SEEDS, SIZES, Study, add_study_options, cell_name
from measuring import against, figures, joined, markdown, mean_of

from pav_core.records.tasks import known_tasks

_SPECS = {
    "pav": "pav:verifier={verifier},task={task}",
    "pav:watch=false": "pav:verifier={verifier},task={task},watch=false",
    "fixed:15,watch=true": "fixed:15,watch=true,monitor={verifier},task={task}",
}
_FIXED = ("fixed:7", "fixed:15")


def measure_cut(study: Study, size: int, seed: int, labels: Sequence[str]) -> None:
    """Each disturbed task borrows the rule and the monitor of its undisturbed twin."""
    task = study.task.task
    for label in labels:
        spec = _SPECS[label].format(verifier=study.verifier(size, seed), task=task)
        study.measure(cell_name(size, seed, f"{label} disturbed"), spec, study.scenes, f"{task}_disturbed")
    for spec in _FIXED:
        study.measure(f"{spec} disturbed", spec, study.scenes, f"{task}_disturbed")


def cut_rows(studies: Sequence[Study], size: int) -> Iterator[list[object]]:
    """Of the selectors that have been measured on all the tasks."""
    runs = {}
    for label in (*_FIXED, *_SPECS):
        names = [cell_name(size, seed, f"{label} disturbed") for seed in SEEDS] + [f"{label} disturbed"]
        cells = [[c for name in names if (c := one.results.get(name, len(one.scenes)))] for one in studies]
        if all(cells):
            runs[label] = joined(list(map(mean_of, cells)))
            yield [
                f"`{label}`",
                min(map(len, cells)),
                figures(runs[label]),
                against(runs[label], runs[_FIXED[0]]),
            ]


def alarm_rows(studies: Sequence[Study], size: int) -> Iterator[list[object]]:
    """Over the episodes of all measured seeds."""
    for study in studies:
        cells = [c for seed in SEEDS if (c := study.results.get(cell_name(size, seed), len(study.scenes)))]
        if not cells:
            continue
        success, alarm, steps = (
            np.concatenate([c[key] for c in cells]) for key in ("success", "alarm", "steps")
        )
        known = known_tasks().get(study.task.task)
        early = (alarm >= 0) & (alarm < (known.max_steps if known else steps.max()) / 2)
        shares = [(alarm >= 0)[success == 1], early[success == 0], (alarm >= 0)[success == 0]]
        counts = [f"{one.sum()} of {len(one)}" for one in shares]
        yield [f"`{study.task.name}`", *counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selectors", nargs="*", help=f"to measure: {' '.join(_SPECS)}; none prints")
    parser.add_argument("--size", type=int, choices=SIZES, default=200, help="rollouts of a task")
    parser.add_argument("--seed", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    add_study_options(parser)
    options = parser.parse_args()
    if unknown := set(options.selectors) - _SPECS.keys():
        parser.error(f"unknown selector {min(unknown)!r}")
    studies = {name: [Study.open(task, options) for task in tasks] for name, tasks in BENCHMARKS.items()}
    for seed in options.seed if options.selectors else ():
        for study in studies["first"]:
            measure_cut(study, options.size, seed, options.selectors)
    header = "Selector", "Seeds", "Success, queries", f"Against `{_FIXED[0]}`"
    print(markdown(header, list(cut_rows(studies["first"], options.size))), end="\n\n")
    header = "Task", "False alarms", "Failures caught before half the step limit", "Caught at all"
    print(markdown(header, [row for group in studies.values() for row in alarm_rows(group, options.size)]))


if __name__ == "__main__":
    main()
