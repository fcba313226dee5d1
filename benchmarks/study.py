"""Train, tune and measure all that docs/benchmark.md reports. Each part resumes where it stopped.

python benchmarks/study.py [PART ...] [--out runs/study] [--workers 2]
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
from pav_core.evaluation.results import EpisodeResult, by_selector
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
QUERY_BUDGET = 5.3
"""60 % of what fixed:10 takes on the tuning seeds, where no fixed horizon does better."""
RIVALS = ("random", "pace", "dvac", "aac", "gripper", "autohorizon")
PAPER_EPOCHS = 20
Rows = dict[str, Runs]


def tune(bench: Bench, name: str, spec: str, budget: float) -> str:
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
        train(
            RolloutSet(map(read_episode, paths)),
            make_recipe(recipe, settings),
            folder,
            device=bench.device,
            progress=True,
        )
    return folder


def tuned_run(bench: Bench, recipe: str, rollouts: int, seed: int) -> list[EpisodeResult]:
    name = f"{recipe}-{rollouts}-{seed}"
    settings = {"seed": seed} | ({"epochs": PAPER_EPOCHS} if recipe == "paper" else {})
    folder = trained(bench, name, recipe, rollouts, settings)
    spec = tune(bench, name, f"pav:verifier={folder}", QUERY_BUDGET if recipe == "value" else math.inf)
    [point] = (value for key, value in parse_spec(spec).values.items() if key != "verifier")
    source = f"simulation, seeds {TUNING_SCENES[0]} to {TUNING_SCENES[-1]}"
    store_operating_point(folder, float(str(point)), source, dict.fromkeys(TASKS, [*map(str, TUNING_SCENES)]))
    return bench.measure(name, [f"pav:verifier={folder}"])


def recipe_rows(recipe: str, *sizes: int) -> Callable[[Bench], Rows]:
    return lambda bench: {
        f"{recipe}, {size} rollouts": [tuned_run(bench, recipe, size, seed) for seed in TRAINING_SEEDS]
        for size in sizes
    }


def rivals(bench: Bench) -> Rows:
    """Each at its best setting, and at its best within PAV's budget."""
    specs = [tune(bench, name, name, budget) for name in RIVALS for budget in (math.inf, QUERY_BUDGET)]
    return {spec: [bench.measure(spec, [spec])] for spec in specs}


def ablation(
    bench: Bench, recipe: str, change: Mapping[str, Any], rollouts: int = 200, tag: str = ""
) -> Runs:
    """Once, at the recipe's default operating point."""
    name = "-".join(["ablation", recipe, str(rollouts), *change]) + tag
    settings = {**change} | ({"epochs": PAPER_EPOCHS} if recipe == "paper" else {})
    return [bench.measure(name, [f"pav:verifier={trained(bench, name, recipe, rollouts, settings)}"])]


def ablations(recipe: str, *losses: str) -> Callable[[Bench], Rows]:
    changes: dict[str, Mapping[str, Any]] = {"whole": {}, "direct": {"direct": True}}
    changes |= {f"no {loss}": {f"{loss}_weight": 0} for loss in losses}
    return lambda bench: {f"{recipe}, {name}": ablation(bench, recipe, one) for name, one in changes.items()}


def dinov2(bench: Bench) -> Rows:
    with Runner(Setup("dinov2:builtin")) as runner:
        features = ablation(replace(bench, runner=runner), "value", {}, 50, "-dinov2")
    return {"value, 50 rollouts": ablation(bench, "value", {}, 50), "the same on DINOv2": features}


PARTS: dict[str, Callable[[Bench], Rows]] = {
    "fixed": Bench.fixed_horizons,
    "rivals": rivals,
    "value": recipe_rows("value", 1000),
    "paper": recipe_rows("paper", 1000),
    "sizes": recipe_rows("value", 200, 50),
    "paper-ablations": ablations("paper", "alignment", "swap", "trajectory", "localization", "completion"),
    "value-ablations": ablations("value", "alignment", "swap"),
    "dinov2": dinov2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--device", default="cpu", help="for training")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)!r}")
    with Runner(workers=arguments.workers) as runner:
        bench = Bench(runner, arguments.out, arguments.device)
        for part in arguments.parts or PARTS:
            print(f"\n{table(PARTS[part](bench), bench.fixed_horizons())}", flush=True)


if __name__ == "__main__":
    main()
