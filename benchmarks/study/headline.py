"""The headline table and plot of docs/benchmark.md, from the stored weights. It resumes where it stopped."""

import argparse
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import TRAINING_SEEDS, Bench, Runs, table

from pav_core.evaluation.analysis import Section
from pav_core.evaluation.plot import save_plot
from pav_core.evaluation.statistics import summarise
from pav_core.evaluation.workers.runner import Runner
from pav_core.plugins.franka.builtin import SHIPPED_VERIFIER

RIVALS = (
    "random:10",
    "pace:0.005,max_horizon=15",
    "dvac:-0.5",
    "aac:0.15",
    "autohorizon:max_horizon=7",
    "gripper:10",
    "autohorizon:backward=false",
    "gripper:5,min_horizon=10",
)
"""From `study.py rivals`: each one's best setting, then the two best of all within PAV's queries."""
SHIPPED = "value-1000-8"
"""Of the three, it did best on the tuning scenes."""


def stored(recipe: str) -> dict[str, Path]:
    """As `study.py` trained and tuned them."""
    names = [f"{recipe}-1000-{seed}" for seed in TRAINING_SEEDS]
    folder = Path(__file__).parent / "verifiers"
    return {name: SHIPPED_VERIFIER if name == SHIPPED else folder / name for name in names}


def plot(rows: Mapping[str, Runs], path: Path) -> None:
    """A point pools the training seeds. Its bars are for one run, since all runs share their scenes."""
    summaries = []
    for name, runs in rows.items():
        summary = summarise([one for run in runs for one in run])
        low, high = np.mean([summarise(run).success_interval for run in runs], axis=0)
        summaries.append(replace(summary, selector=name, success_interval=(low, high), queries_interval=None))
    save_plot([Section("Mean of the three tasks", summaries, [], [])], path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    started = time.monotonic()
    with Runner(workers=arguments.workers) as runner:
        bench = Bench(runner, arguments.out)
        rows = bench.with_control("pav:value", stored("value"))
        rows["pav:paper"] = bench.measure_verifiers(stored("paper"))
        fixed = bench.fixed_horizons()
        rows |= fixed | {spec: [bench.measure(spec, [spec])] for spec in RIVALS}
    print(table(rows, fixed))
    plot(rows, arguments.out / "headline.png")
    print(f"\nThe plot is {arguments.out / 'headline.png'}. {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
