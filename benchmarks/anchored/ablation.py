"""What each group of the default recipe's choices is worth, on the tuning scenes. It resumes.

Every variant trains on the same 200 rollouts of a task, which no reported verifier has seen.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.anchored import stretches
from benchmarks.anchored.stretch_tasks import STRETCHES
from benchmarks.anchored.study import Study, train_on
from benchmarks.cells import Cell, against, joined, print_table
from benchmarks.tasks import BENCHMARKS, SCENES, TASKS, Task, study_parser
from pav_core.verifier.card import read_card

SEED, ROLLOUTS, TUNING = 5, 200, SCENES["tuning"]
GROUPS = {
    "first": [TASKS["stack_cubes"], TASKS["press_button"]],
    "second": BENCHMARKS["second"],
    "outside": BENCHMARKS["pusht"] + BENCHMARKS["metaworld"],
}
"""place_cube is left out, because every rule succeeds in it."""


class Variant(NamedTuple):
    settings: dict[str, object]
    groups: tuple[str, ...] = ("first", "second")
    """Where the choice can act."""


VARIANTS = {
    "whole": Variant({}, (*GROUPS, "stretches")),
    "no plan revision": Variant({"full_revision": 0}, ("stretches",)),
    "plan revision despite failures": Variant({"most_failures": 1}),
    "no noise floor": Variant({"most_noise": 0}, ("stretches",)),
    "no prediction": Variant({"direct": True}),
    "no displacement": Variant({"prior_medians": (0.3, 0.12, 1e-6, 0.004, 0.04)}),
    "queries are harmless": Variant({"prior_medians": (0.2, 0.08, 0.2, 0.004, 1e-6)}, ("second",)),
    "no least displacement": Variant({"least_displacement": 0}, ("second",)),
    "no test of the labels": Variant({"label_p_value": 1}, ("outside",)),
    "no caution": Variant({"replay_error": 0, "risk": 0.5}, ("first", "outside")),
}


def measure(study: Study, name: str) -> None:
    task, folder = study.task, study.out / f"ablation-{name.replace(' ', '-')}"
    if not task.cells.first(f"ablation {name}", len(TUNING)):
        if not folder.exists():
            train_on(
                study.bags(ROLLOUTS, SEED), folder, task.baseline, {"seed": SEED} | VARIANTS[name].settings
            )
        if read_card(folder).operating_point:
            study.measure(f"ablation {name}", f"pav:verifier={folder},watch=false", TUNING)
        else:  # It is the baseline, step for step.
            task.cells.note(f"ablation {name}", task.cells.notes(f"tuning fixed:{task.baseline}"))


def measure_stretches(name: str, out: Path) -> None:
    for stretch, task in STRETCHES.items():
        baseline, scenes = f"fixed:{task.baseline}", range(10_000 * SEED, 10_000 * SEED + stretches.ROLLOUTS)
        stretches.measure(task, f"{stretch} tuning {baseline}", baseline, TUNING)
        if not stretches.CELLS.first(f"{stretch} ablation {name}", len(TUNING)):
            bags = stretches.bags(task, baseline, scenes, out)
            folder = bags[0].with_suffix(f".{name.replace(' ', '-')}")
            spec = stretches.trained(task, bags, folder, {"seed": SEED} | VARIANTS[name].settings)
            stretches.measure(task, f"{stretch} ablation {name}", spec, TUNING)


def of_group(group: str, name: str | None) -> Cell:
    """Of a variant, or of the baseline. Empty unless all the tasks have been measured."""
    if group == "stretches":
        names = (
            f"{one} ablation {name}" if name else f"{one} tuning fixed:{task.baseline}"
            for one, task in STRETCHES.items()
        )
        cells = [stretches.CELLS.first(one, len(TUNING)) for one in names]
    else:
        cells = [_cell(task, name) for task in GROUPS[group]]
    return joined(cells) if all(cells) else {}


def _cell(task: Task, name: str | None) -> Cell:
    return task.cells.first(f"ablation {name}", len(TUNING)) if name else task.fixed("tuning", task.baseline)


def rows() -> Iterator[Sequence[str]]:
    """The whole recipe against the baseline, and each variant against the whole recipe."""
    for name in VARIANTS:
        other = None if name == "whole" else "whole"
        pairs = ((of_group(group, name), of_group(group, other)) for group in VARIANTS["whole"].groups)
        yield [name, *(against(*pair) if all(pair) else "" for pair in pairs)]


def main() -> None:
    parser = study_parser(__doc__, "anchored")
    parser.add_argument(
        "--variant", nargs="*", choices=VARIANTS, default=[], help="to measure; none only prints"
    )
    options = parser.parse_args()
    for name in options.variant:
        for group in VARIANTS[name].groups:
            if group == "stretches":
                measure_stretches(name, options.out.resolve() / "stretches")
            for task in GROUPS.get(group, ()):
                measure(Study.open(task, options), name)
    print_table(("Variant", *VARIANTS["whole"].groups), rows())


if __name__ == "__main__":
    main()
