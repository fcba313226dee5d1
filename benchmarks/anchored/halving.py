"""What half the queries cost: with the default recipe at a higher price, and with a fixed horizon.

The prices are among those that training stores, so finding them takes no further episodes. It resumes.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.anchored.study import REPORTING, Study, anchored_parser, cell_name, measured
from benchmarks.cells import Cell, against, joined, mean_of, print_table
from benchmarks.tasks import BENCHMARKS, Task, chosen
from pav_core.verifier.card import read_card

SIDES = ("under twice", "over twice")


def halving_prices(verifier: Path, task: Task) -> tuple[float, float]:
    """The two stored prices whose mean horizons lie on either side of twice the baseline, or the last one."""
    points = read_card(verifier).tasks[task.task].points
    under = sum((one.mean_horizon or 0) < 2 * task.baseline for one in points)
    return points[max(under - 1, 0)].value, points[min(under, len(points) - 1)].value


def measure(study: Study, size: int, seed: int) -> None:
    for index, side in enumerate(SIDES):
        if not study.task.cells.first(name := cell_name(size, seed, side), len(REPORTING)):
            verifier = study.verifier(size, seed)
            price = halving_prices(verifier, study.task)[index]
            study.measure(name, f"pav:price={price},verifier={verifier}", REPORTING)


def rows(name: str, tasks: Sequence[Task], size: int) -> Iterator[Sequence[object]]:
    """Against the baseline. Several tasks also get a row together."""
    found: dict[str, Sequence[Cell]] = {}
    for task in tasks:
        if all(sides := [measured(task, size, side) for side in SIDES]):
            fixed = (task.fixed("reporting", factor * task.baseline) for factor in (2, 1))
            found[f"`{task.name}`"] = [*map(mean_of, sides), *fixed]
    if len(found) == len(tasks) > 1:
        found[f"**All of `{name}`**"] = [joined(column) for column in zip(*found.values(), strict=True)]
    for label, (*cells, baseline) in found.items():
        yield label, size, *(against(cell, baseline) for cell in cells)


def main() -> None:
    options = anchored_parser(__doc__).parse_args()
    for seed in options.seed:
        for task in chosen(options):
            for size in options.size:
                measure(Study.open(task, options), size, seed)
    header = "Task", "Rollouts", *(f"Verifier, {side} the baseline" for side in SIDES), "Fixed, at twice"
    found = (rows(name, tasks, size) for size in options.size for name, tasks in BENCHMARKS.items())
    print_table(header, [row for some in found for row in some])


if __name__ == "__main__":
    main()
