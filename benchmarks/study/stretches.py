"""Does the default recipe skip the queries of a calm stretch? From 50 rollouts, on stretch_tasks.py.

The rollouts run the baseline alone, or `random` around it. Measured cells are kept, and a run resumes.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from anchored import REPORTING, SEEDS, add_study_options, train_on
from measuring import Cell, Results, against, figures, markdown, mean_of
from stretch_tasks import STRETCHES, Stretch

from pav_core import Chooser
from pav_core.rollouts.folder import find_bags
from pav_core.verifier.card import CARD_FILE

ROLLOUTS = 50
SCENES = REPORTING[:1000]


def bags(task: type[Stretch], selector: str, scenes: range, out: Path) -> list[Path]:
    folder = out / f"{task.__name__}-{selector.partition(':')[0]}-{scenes.start}"
    chooser = Chooser(selector, baseline=task.baseline, rollouts=folder, seed=scenes.start)
    for scene in scenes[len(find_bags([folder])) :]:
        task.run(chooser, scene)
    return [folder]


def measure(task: type[Stretch], results: Results, name: str, spec: str, scenes: range) -> Cell:
    chooser = Chooser(spec)
    return results.measure(name, scenes, lambda some: [task.run(chooser, scene) for scene in some])


def trained(task: type[Stretch], rollouts: list[Path], out: Path, settings: Mapping[str, object]) -> str:
    """The selector that runs the verifier."""
    if not (out / CARD_FILE).exists():
        train_on(rollouts, out, task.baseline, settings)
    return f"pav:verifier={out}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, nargs="*", choices=SEEDS, default=SEEDS, help="none only prints")
    add_study_options(parser)
    options, rows = parser.parse_args(), []
    results, out = Results(options.results / "stretches.json"), options.out.resolve() / "stretches"
    for name, task in STRETCHES.items():
        baseline = f"fixed:{task.baseline}"
        fixed = measure(task, results, f"{name} {baseline}", baseline, SCENES)
        for selector in (baseline, "random"):
            names = {seed: f"{name} pav from {selector} seed {seed}" for seed in SEEDS}
            for seed in (seed for seed in options.seed if not results.get(names[seed], len(SCENES))):
                rollouts = bags(task, selector, range(10_000 * seed, 10_000 * seed + ROLLOUTS), out)
                spec = trained(task, rollouts, rollouts[0].with_suffix(".verifier"), {"seed": seed})
                measure(task, results, names[seed], spec, SCENES)
            if cells := list(filter(None, (results.get(one, len(SCENES)) for one in names.values()))):
                own, before = mean_of(cells), f"`{baseline}`: {figures(fixed)}"
                rows.append([name, f"`{selector}`", len(cells), before, figures(own), against(own, fixed)])
    header = "Task", "Recorded with", "Seeds", "Baseline: success, queries", "Verifier", "Change"
    print(markdown(header, rows))


if __name__ == "__main__":
    main()
