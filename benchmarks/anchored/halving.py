"""What half the queries cost: with the default recipe at a higher price, and with a fixed horizon.

The price is chosen among those that training stores, so it takes no further episodes. It resumes.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.anchored.study import REPORTING, Study, anchored_parser, cell_name, measured
from benchmarks.cells import Cell, against, figures, joined, mean_of, print_table
from benchmarks.tasks import BENCHMARKS, Task, chosen
from pav_core.verifier.card import read_card

VARIANT = "halved"


def halving_price(verifier: Path, task: Task) -> float:
    """The stored price whose mean horizon is nearest to twice the baseline."""
    points = read_card(verifier).tasks[task.task].points
    return min(points, key=lambda one: abs(math.log((one.mean_horizon or 1) / (2 * task.baseline)))).value


def measure(study: Study, size: int, seed: int) -> None:
    task, name = study.task, cell_name(size, seed, VARIANT)
    if not task.cells.first(name, len(REPORTING)):
        verifier = study.verifier(size, seed)
        study.measure(name, f"pav:price={halving_price(verifier, task)},verifier={verifier}", REPORTING)


def rows(name: str, tasks: Sequence[Task], size: int) -> Iterator[Sequence[object]]:
    """Several tasks also get a row together."""
    found: dict[str, Sequence[Cell]] = {}
    for task in tasks:
        if cells := measured(task, size, VARIANT):
            fixed = (task.fixed("reporting", factor * task.baseline) for factor in (2, 1))
            found[f"`{task.name}`"] = [mean_of(cells), *fixed]
    if len(found) == len(tasks) > 1:
        found[f"**All of `{name}`**"] = [joined(column) for column in zip(*found.values(), strict=True)]
    for label, (own, doubled, baseline) in found.items():
        yield label, size, figures(own), against(own, baseline), against(doubled, baseline)


def main() -> None:
    options = anchored_parser(__doc__).parse_args()
    for seed in options.seed:
        for task in chosen(options):
            for size in options.size:
                measure(Study.open(task, options), size, seed)
    header = "Task", "Rollouts", "Verifier", "Change", "Change with twice the baseline"
    found = (rows(name, tasks, size) for size in options.size for name, tasks in BENCHMARKS.items())
    print_table(header, [row for some in found for row in some])


if __name__ == "__main__":
    main()
