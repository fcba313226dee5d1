"""The rival horizon rules on the first benchmark. With no name, it prints the stored results.

Each keeps the best of its six settings on 50 tuning scenes a task, and VLA-Corrector also learns from 200
rollouts a task. Run it from the repository's root. It resumes.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.cells import Cell, Cells, difference, figures, joined, print_table, rank, run_job
from benchmarks.tasks import SCENES
from pav_core.evaluation.workers.collection import collect
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.plugins.franka.tasks import TASKS
from pav_core.plugins.rivals.change_training import train_change_model
from pav_core.records.plugins import plugins
from pav_core.records.seeds import TRAINING, TUNING
from pav_core.rollouts.folder import labelled_episodes
from pav_core.verifier.card import CARD_FILE

BASELINE = 7
"""The best fixed horizon for the three tasks together."""
ROLLOUTS = 200
TUNING_SCENES = TUNING[:50]


def with_model(spec: str, out: Path, workers: int) -> str:
    """VLA-Corrector's model is trained on first use."""
    if not spec.startswith("corrector"):
        return spec
    bags, model = out / "corrector-bags", out / "corrector"
    if not (model / CARD_FILE).exists():
        with Runner(Setup(baseline=BASELINE), workers) as runner:
            list(collect(runner, bags, list(TASKS), "random", TRAINING[:ROLLOUTS], images=False))
        train_change_model(labelled_episodes([bags]), model, epochs=40, seed=7)
    return f"{spec},model={model}"


def measure(cells: Cells, runner: Runner, complete: Callable[[str], str], rival: str) -> None:
    def on_all_tasks(purpose: str, spec: str, scenes: range) -> Cell:
        return joined([on_task(purpose, spec, task, scenes) for task in TASKS])

    def on_task(purpose: str, spec: str, task: str, scenes: range) -> Cell:
        return cells.measure(
            f"{purpose} {spec} {task}",
            scenes,
            lambda missing: runner.map(run_job, [Job(task, complete(spec), scene) for scene in missing]),
        )

    grid = plugins("selectors")[rival].load().grid
    best = max(grid, key=lambda spec: rank(on_all_tasks("tuning", spec, TUNING_SCENES)))
    for spec in (f"fixed:{BASELINE}", best):
        on_all_tasks("reporting", spec, SCENES["reporting"])
    cells.note(rival, {"best": best})


def report(cells: Cells) -> None:
    specs = [cells.notes(rival)["best"] for rival in sorted(plugins("selectors")) if cells.notes(rival)]
    runs = {
        spec: joined([cells[f"reporting {spec} {task}"] for task in TASKS])
        for spec in (f"fixed:{BASELINE}", *specs)
    }
    rows = [
        (f"`{spec}`", figures(run), difference(run, runs[f"fixed:{BASELINE}"])) for spec, run in runs.items()
    ]
    print_table(("Selector", "Success and queries", f"Against `fixed:{BASELINE}`"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rivals", nargs="*", metavar="RIVAL", help=", ".join(sorted(plugins("selectors"))))
    parser.add_argument("--out", type=Path, default=Path("runs/rivals"), help="for bags and models")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.rivals) - plugins("selectors").keys():
        parser.error(f"there is no rival {min(unknown)!r}")
    cells = Cells("rivals")
    with Runner(workers=options.workers) as runner:
        for rival in options.rivals:
            measure(cells, runner, partial(with_model, out=options.out, workers=options.workers), rival)
    report(cells)


if __name__ == "__main__":
    main()
