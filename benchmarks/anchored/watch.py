"""The cut on the disturbed tasks, and the alarm on all four benchmarks.

study.py measures the alarms. This trains verifiers in the same way but with pictures, measures the cut on the
tasks of `first` that it is given, and prints both tables. It resumes.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.anchored.study import REPORTING, Study, anchored_parser, cell_name, measured
from benchmarks.cells import against, figures, joined, mean_of, print_table
from benchmarks.tasks import BENCHMARKS, TASKS, chosen
from pav_core.records.tasks import known_tasks

_SPECS = {
    "pav": "pav:verifier={verifier},task={task}",
    "pav:watch=false": "pav:verifier={verifier},task={task},watch=false",
    "fixed:15,watch=true": "fixed:15,watch=true,monitor={verifier},task={task}",
}
_FIXED = ("fixed:7", "fixed:15")


def measure_cut(study: Study, size: int, seed: int) -> None:
    """Each disturbed task borrows the rule and the monitor of its undisturbed twin."""
    task = study.task.task
    for label, spec in _SPECS.items():
        spec = spec.format(verifier=study.verifier(size, seed), task=task)
        study.measure(cell_name(size, seed, f"{label} disturbed"), spec, REPORTING, f"{task}_disturbed")
    for spec in _FIXED:
        study.measure(f"{spec} disturbed", spec, REPORTING, f"{task}_disturbed")


def cut_rows(size: int) -> Iterator[Sequence[object]]:
    """Of the selectors that have been measured on all the tasks."""
    tasks = BENCHMARKS["first"]
    runs = {spec: joined([task.cells[f"{spec} disturbed"] for task in tasks]) for spec in _FIXED}
    for label in _SPECS:
        if all(cells := [measured(task, size, f"{label} disturbed") for task in tasks]):
            runs[label] = joined(list(map(mean_of, cells)))
    return ((f"`{label}`", figures(run), against(run, runs[_FIXED[0]])) for label, run in runs.items())


def alarm_rows(size: int) -> Iterator[Sequence[object]]:
    """Over the episodes of all measured seeds."""
    for task in TASKS.values():
        if cells := measured(task, size):
            success, alarm, steps = (
                np.hstack([c[key] for c in cells]) for key in ("success", "alarm", "steps")
            )
            known = known_tasks().get(task.task)
            early = (alarm >= 0) & (alarm < (known.max_steps if known else steps.max()) / 2)
            shares = [(alarm >= 0)[success == 1], early[success == 0], (alarm >= 0)[success == 0]]
            yield [f"`{task.name}`", *(f"{one.sum()} of {len(one)}" for one in shares)]


def main() -> None:
    options = anchored_parser(__doc__).parse_args()
    for size in options.size:
        for seed in options.seed:
            for task in chosen(options):
                measure_cut(
                    Study(task, options.out.resolve() / f"{task.name}-watched", images=True), size, seed
                )
        print_table(("Selector", "Success and queries", f"Against `{_FIXED[0]}`"), cut_rows(size))
        header = "Task", "False alarms", "Failures caught before half the step limit", "Caught at all"
        print_table(header, alarm_rows(size))


if __name__ == "__main__":
    main()
