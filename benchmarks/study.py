"""Train and tune what headline.py measures, and measure the rest of docs/benchmark.md.

Each part resumes where it stopped. All of them take about two hours of one core.
"""

import argparse
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from measuring import TRAINING_SEEDS, Bench, Runs, table

from pav_core.envs.seeds import TRAINING, TUNING
from pav_core.envs.tasks import TASKS
from pav_core.evaluation.collection import collect
from pav_core.evaluation.results import by_selector
from pav_core.evaluation.runner import Runner
from pav_core.evaluation.statistics import summarise
from pav_core.evaluation.tuning import choose_selector
from pav_core.evaluation.worker import Setup
from pav_core.horizon.registry import candidates, parse_spec
from pav_core.rollouts.bag import read_episode
from pav_core.verifier.checkpoint import CARD_FILE, store_operating_point
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.rollout_set import RolloutSet
from pav_core.verifier.training import train

TUNING_SCENES = TUNING[:50]
RIVALS = ("random", "pace", "dvac", "aac", "gripper", "autohorizon")
PAV_QUERIES = 5.0
"""About what the value recipe takes on the tuning scenes."""
PAPER_EPOCHS = 20


def tune(bench: Bench, name: str, spec: str, budget: float = math.inf) -> str:
    """Of six settings, the one with the most success within the budget; the cheapest, if none fits."""
    results = bench.measure(f"tuning-{name}", candidates(spec, bench.runner.policy_info), TUNING_SCENES)
    cheapest = min(summarise(group).mean_queries for group in by_selector(results).values())
    return choose_selector(results, max(budget, cheapest)).selector


def trained(bench: Bench, name: str, recipe: str, rollouts: int, settings: Mapping[str, Any]) -> Path:
    folder = bench.folder / "verifiers" / name
    if not (folder / CARD_FILE).exists():
        bags = bench.folder / "rollouts" / bench.runner.policy_info.fingerprint
        list(collect(bench.runner, bags, list(TASKS), "random", TRAINING[:rollouts], images=False))
        paths = (path for task in TASKS for path in islice(sorted(bags.glob(f"{task}-*")), rollouts))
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
    scenes = {task: [str(scene) for scene in TUNING_SCENES] for task in TASKS}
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
        rows |= bench.with_control(f"{size} rollouts", folders)
    return table(rows, bench.fixed_horizons())


def ablation(bench: Bench, recipe: str, change: Mapping[str, Any], rollouts: int, tag: str = "") -> Runs:
    """Once, at the recipe's default operating point."""
    name = "-".join(["ablation", recipe, str(rollouts), *change]) + tag
    return [bench.measure(name, [f"pav:verifier={trained(bench, name, recipe, rollouts, change)}"])]


def ablations(bench: Bench) -> str:
    changes: dict[str, Mapping[str, Any]] = {"whole": {}, "direct": {"direct": True}}
    for loss in ("alignment", "swap", "trajectory", "localization", "completion"):
        changes[f"without {loss}"] = {f"{loss}_weight": 0}
    rows = {f"paper, {name}": ablation(bench, "paper", change, 200) for name, change in changes.items()}
    rows |= {f"value, {name}": ablation(bench, "value", changes[name], 200) for name in ("whole", "direct")}
    return table(rows, bench.fixed_horizons())


def dinov2(bench: Bench) -> str:
    with Runner(Setup("dinov2:builtin")) as runner:
        features = ablation(replace(bench, runner=runner), "value", {}, 50, "-dinov2")
    rows = {"value, 50 rollouts": ablation(bench, "value", {}, 50), "the same on DINOv2": features}
    return table(rows, bench.fixed_horizons())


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
