"""Train and tune what headline.py measures, and measure the rest of docs/benchmark.md.

Each part resumes where it stopped. All of them take about three hours of one core.
"""

import argparse
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from measuring import SCENES, TRAINING_SEEDS, Bench, Runs, difference, per_scene, table

from pav_core.control.results import by_selector
from pav_core.control.selectors.registry import candidates, parse_spec
from pav_core.evaluation.statistics import summarise
from pav_core.evaluation.tuning import choose_selector
from pav_core.evaluation.workers.collection import collect
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Setup
from pav_core.records.seeds import TRAINING, TUNING
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.checkpoint import CARD_FILE, store_operating_point
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.training import train

TUNING_SCENES = TUNING[:50]
ABLATION_SCENES = SCENES[:100]
RIVALS = ("random", "pace", "dvac", "aac", "gripper", "autohorizon")
PAV_QUERIES = 6.0
"""A little more than the value recipe takes on the tuning scenes."""
PAPER_EPOCHS = 12
ABLATIONS: dict[str, Mapping[str, Any]] = {"whole": {}, "direct": {"direct": True}} | {
    f"no-{loss}": {f"{loss}_weight": 0}
    for loss in ("alignment", "swap", "trajectory", "localization", "completion")
}


def tune(bench: Bench, name: str, spec: str, budget: float = math.inf) -> str:
    """Of six settings, the one with the most success within the budget; the cheapest, if none fits."""
    results = bench.measure(f"tuning-{name}", candidates(spec, bench.runner.policy_info), TUNING_SCENES)
    cheapest = min(summarise(group).mean_queries for group in by_selector(results).values())
    return choose_selector(results, max(budget, cheapest)).selector


def trained(bench: Bench, name: str, recipe: str, rollouts: int, settings: Mapping[str, Any]) -> Path:
    folder = bench.folder / "verifiers" / name
    if not (folder / CARD_FILE).exists():
        bags = bench.folder / "rollouts" / bench.runner.policy_info.fingerprint
        list(collect(bench.runner, bags, bench.tasks, "random", TRAINING[:rollouts], images=False))
        paths = (path for task in bench.tasks for path in islice(sorted(bags.glob(f"{task}-*")), rollouts))
        settings = ({"epochs": PAPER_EPOCHS} if recipe == "paper" else {}) | dict(settings)
        episodes = RolloutSet(map(read_episode, paths))
        train(episodes, make_recipe(recipe, settings), folder, device=bench.device, progress=True)
    return folder


def tuned(bench: Bench, recipe: str, rollouts: int, seed: int) -> Path:
    name = f"{recipe}-{rollouts}-{seed}"
    folder = trained(bench, name, recipe, rollouts, {"seed": seed})
    spec = tune(bench, name, f"pav:verifier={folder}")
    [point] = (value for key, value in parse_spec(spec).values.items() if key != "verifier")
    source = f"simulation, seeds {TUNING_SCENES[0]} to {TUNING_SCENES[-1]}"
    scenes = {task: [str(scene) for scene in TUNING_SCENES] for task in bench.tasks}
    store_operating_point(folder, float(str(point)), source, scenes)
    return folder


def verifiers(recipe: str) -> Callable[[Bench], str]:
    return lambda bench: "\n".join(str(tuned(bench, recipe, 1000, seed)) for seed in TRAINING_SEEDS)


def rivals(bench: Bench) -> str:
    """Each one's best setting, and its best within PAV's queries."""
    specs = (tune(bench, name, name, budget) for name in RIVALS for budget in (math.inf, PAV_QUERIES))
    return "\n".join(dict.fromkeys(specs))


def sizes(bench: Bench) -> str:
    """At the default operating point: a lab with so few rollouts has none to spare for tuning."""
    rows: dict[str, Runs] = {}
    for size in (50, 200):
        names = {f"value-{size}-{seed}": seed for seed in TRAINING_SEEDS}
        folders = {name: trained(bench, name, "value", size, {"seed": seed}) for name, seed in names.items()}
        rows[f"{size} rollouts"] = bench.measure_verifiers(folders)
    return table(rows, bench.fixed_horizons())


def ablation(bench: Bench, name: str, recipe: str, rollouts: int, change: Mapping[str, Any]) -> Runs:
    """Once, at the recipe's default operating point."""
    name = f"ablation-{name}"
    folder = trained(bench, name, recipe, rollouts, change)
    return [bench.measure(name, [f"pav:verifier={folder}"], ABLATION_SCENES)]


def against_first(rows: Mapping[str, Runs]) -> str:
    lines = []
    for name, runs in rows.items():
        success, queries, _ = per_scene(runs).mean(axis=0)
        lines.append(
            f"| {name} | {success:.1f} | {queries:.1f} | {difference(runs, next(iter(rows.values())))} |"
        )
    return "\n".join(lines)


def ablations(bench: Bench) -> str:
    return against_first({name: ablation(bench, name, "paper", 200, one) for name, one in ABLATIONS.items()})


def dinov2(bench: Bench) -> str:
    """On the shortest task only: the features are slow on a CPU."""
    bench = replace(bench, tasks=("press_button",))
    with Runner(Setup("dinov2:builtin")) as runner:
        features = ablation(replace(bench, runner=runner), "dinov2", "value", 50, {})
    return against_first({"context": ablation(bench, "context", "value", 50, {}), "DINOv2": features})


PARTS: dict[str, Callable[[Bench], str]] = {
    "rivals": rivals,
    "value": verifiers("value"),
    "paper": verifiers("paper"),
    "sizes": sizes,
    "ablations": ablations,
    "dinov2": dinov2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--device", default="cpu", help="for training")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)!r}")
    with Runner(workers=arguments.workers) as runner:
        bench = Bench(runner, arguments.out, arguments.device)
        for part in arguments.parts or PARTS:
            print(f"\n{PARTS[part](bench)}", flush=True)


if __name__ == "__main__":
    main()
