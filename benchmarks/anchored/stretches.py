"""Does the default recipe skip the queries of a calm stretch? From 50 rollouts, on stretch_tasks.py.

The rollouts run the baseline alone, or `random` around it. Measured cells are kept, and a run resumes.
"""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.anchored.stretch_tasks import STRETCHES, Stretch
from benchmarks.anchored.study import anchored_parser, train_on
from benchmarks.cells import Cell, Cells, against, figures, mean_of, print_table
from pav_core import Chooser
from pav_core.rollouts.folder import find_bags
from pav_core.verifier.card import CARD_FILE

ROLLOUTS = 50
SCENES = range(5_000_000, 5_001_000)
CELLS = Cells("stretches")


def bags(task: type[Stretch], selector: str, scenes: range, out: Path) -> list[Path]:
    folder = out / f"{task.__name__}-{selector.partition(':')[0]}-{scenes.start}"
    chooser = Chooser(selector, baseline=task.baseline, rollouts=folder, seed=scenes.start)
    for scene in scenes[len(find_bags([folder])) :]:
        task.run(chooser, scene)
    return [folder]


def measure(task: type[Stretch], name: str, spec: str, scenes: range) -> Cell:
    chooser = Chooser(spec)
    return CELLS.measure(name, scenes, lambda some: [task.run(chooser, scene) for scene in some])


def trained(task: type[Stretch], rollouts: list[Path], out: Path, settings: Mapping[str, object]) -> str:
    """The selector that runs the verifier."""
    if not (out / CARD_FILE).exists():
        train_on(rollouts, out, task.baseline, settings)
    return f"pav:verifier={out}"


def main() -> None:
    options, rows = anchored_parser(__doc__).parse_args(), []
    for name, task in STRETCHES.items():
        baseline = f"fixed:{task.baseline}"
        fixed = measure(task, f"{name} {baseline}", baseline, SCENES)
        for selector in (baseline, "random"):
            names = {seed: f"{name} anchored from {selector} seed {seed}" for seed in options.seed}
            for seed in (seed for seed, one in names.items() if not CELLS.first(one, len(SCENES))):
                scenes = range(10_000 * seed, 10_000 * seed + ROLLOUTS)
                rollouts = bags(task, selector, scenes, options.out.resolve() / "stretches")
                spec = trained(task, rollouts, rollouts[0].with_suffix(".verifier"), {"seed": seed})
                measure(task, names[seed], spec, SCENES)
            own = mean_of([CELLS[one] for one in names.values()])
            before = f"`{baseline}`: {figures(fixed)}"
            rows.append([name, f"`{selector}`", before, figures(own), against(own, fixed)])
    print_table(("Task", "Recorded with", "Baseline", "Verifier", "Change"), rows)


if __name__ == "__main__":
    main()
