"""`learn` on tasks with a known truth: how often is `deploy` wrong, and how soon does a true gain earn it?

The verdict is read after every episode. It resumes, and prints the table of docs/results/learn.md.
"""

import argparse

import numpy as np

from benchmarks.learning.runs import Runs
from pav_core.control.learn.standing import Standing
from test_support.known_truth import Curve, leading_horizon, play, says_deploy

SEEDS = range(10_000, 10_060)
"""`learn` was developed on lower ones."""


def _rising(number: int) -> float:
    return min(number / 200, 1) * 0.4 - 0.2


def _swinging(number: int) -> float:
    return 0.2 * np.sin(number / 15)


def _hill(baseline: float) -> dict[int, float]:
    return {1: baseline + 0.1, 4: baseline + 0.25, 12: baseline + 0.25, 50: baseline}


_CLIFF = {1: 0.95, 8: 0.95, 9: 0.9, 50: 0.88}
WITHOUT_GAIN = {
    "a cliff of 5 points just past the baseline": (Curve(_CLIFF), 8),
    "the same, with 10 % wrong labels": (Curve(_CLIFF, wrong_labels=0.1), 8),
    "all alike, drifting up by 40 points": (Curve({1: 0.6, 50: 0.6}, drift=_rising), 50),
    "all alike, swinging by 20 points": (Curve({1: 0.6, 50: 0.6}, drift=_swinging), 50),
    "two equal peaks": (Curve({1: 0.5, 4: 0.7, 6: 0.7, 16: 0.4, 32: 0.6, 50: 0.7}), 50),
    "all failures": (Curve({1: 0, 50: 0}), 8),
    "all failures, with 10 % wrong labels": (Curve({1: 0, 50: 0}, wrong_labels=0.1), 50),
}
WITH_GAIN = {
    "one peak, 10 to 35 %": (Curve(_hill(0.1)), 50),
    "one peak, 45 to 70 %": (Curve(_hill(0.45)), 50),
    "one peak, 70 to 95 %": (Curve(_hill(0.7)), 50),
    "the baseline just past a cliff, 65 to 90 %": (Curve({1: 0.9, 8: 0.9, 9: 0.65, 12: 0.65, 50: 0.3}), 12),
    "drifting up by 40 points, 45 to 70 %": (Curve(_hill(0.45), drift=_rising), 50),
    "two peaks, 60 to 85 %": (Curve({1: 0.6, 4: 0.85, 8: 0.85, 16: 0.5, 32: 0.6, 50: 0.6}), 50),
    "10 % wrong labels, 65 to 90 %": (Curve(_hill(0.65), wrong_labels=0.1), 50),
}


def is_true(task: Curve, baseline: int, standing: Standing) -> bool:
    """Whether the leader has what `deploy` claims for it."""
    contest = standing.contest(standing.leader)
    gain = task.success(leading_horizon(standing)) - task.success(baseline)
    return gain >= -contest.tolerance if contest.is_cheaper else gain > 0


def run(task: Curve, baseline: int, episodes: int, seed: int) -> dict[str, int]:
    """The first episodes after which it said `deploy` rightly and wrongly; 0 for never."""
    first = {"right": 0, "wrong": 0}
    for count, standing, _ in play(task, baseline, episodes, seed):
        if says_deploy(standing):
            key = "right" if is_true(task, baseline, standing) else "wrong"
            first[key] = first[key] or count
    return first


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    runs = Runs("synthetic")
    print("| Task | Episodes | Runs with a wrong `deploy` | With a right one |\n|---|---|---|---|")
    for tasks, episodes in ((WITH_GAIN, 200), (WITHOUT_GAIN, 400)):
        for name, (task, baseline) in tasks.items():
            rows = [runs.row(name, seed, run, task, baseline, episodes, seed) for seed in SEEDS]
            wrong, right = (100 * np.mean([row[key] > 0 for row in rows]) for key in ("wrong", "right"))
            print(f"| {name} | {episodes} | {wrong:.0f} % | {right:.0f} % |", flush=True)


if __name__ == "__main__":
    main()
