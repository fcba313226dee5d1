"""`learn` over fixed horizons on the nine benchmark tasks, with episodes drawn from the pools of pool.py.

It resumes, fills the pools that it lacks, and prints the tables of docs/results/learn.md.
"""

from typing import Any

import numpy as np

from benchmarks.cells import print_table
from benchmarks.learning.pool import Pool
from benchmarks.learning.runs import Runs
from benchmarks.tasks import BENCHMARKS, chosen, study_parser
from test_support.known_truth import leading_horizon, play, says_deploy

SEEDS = range(10_000, 10_012)
LEARNT = [task for name in ("pusht", "metaworld", "first", "second") for task in BENCHMARKS[name]]


def run(pool: Pool, baseline: int, episodes: int, seed: int) -> dict[str, Any]:
    """Its leaders after 50 episodes and at the end, its first `deploy`, and the points that it cost."""
    row: dict[str, Any] = {"deploy": 0}
    for count, standing, ledger in play(pool, baseline, episodes, seed):
        row["early leader" if count <= 50 else "leader"] = leading_horizon(standing)
        row["deploy"] = row["deploy"] or count * says_deploy(standing)
        ran = ledger.ran
    rates = np.array([pool.success(one.horizon) for one in standing.candidates])
    losses = 100 * (rates[0] - rates[ran])
    return row | {"first cost": round(losses[:200].mean(), 2), "last cost": round(losses[-200:].mean(), 2)}


def stored_runs(runs: Runs, pool: Pool, baseline: int, episodes: int) -> list[dict[str, Any]]:
    case = f"{pool.task.name} from fixed:{baseline} for {episodes}"
    return [runs.row(case, seed, run, pool, baseline, episodes, seed) for seed in SEEDS]


def from_the_whole_chunk(pool: Pool, rows: list[dict[str, Any]]) -> list[float]:
    learnt = [np.mean([pool.judged(row[key]) for row in rows]) for key in ("early leader", "leader")]
    deploys = 100 * np.mean([row["deploy"] > 0 for row in rows])
    return [pool.judged(pool.chunk_length), pool.judged(pool.best), *learnt, deploys]


def from_the_best(pool: Pool, rows: list[dict[str, Any]]) -> list[float]:
    ends = np.array([pool.judged(row["leader"]) for row in rows]) - pool.judged(pool.best)
    costs = [np.mean([row[key] for row in rows]) for key in ("first cost", "last cost")]
    return [ends.mean(), 100 * np.mean(ends < -5), *costs]


def print_with_mean(heads: list[str], rows: dict[str, list[float]]) -> None:
    rows = rows | {"Mean": np.mean(list(rows.values()), axis=0)}
    print_table(["Task", *heads], [[name, *(f"{one:.1f}" for one in row)] for name, row in rows.items()])


def main() -> None:
    options = study_parser(__doc__, "learning").parse_args()
    runs, whole, best = Runs("replay"), {}, {}
    for pool in (Pool(task, options.workers) for task in chosen(options) or LEARNT):
        starts = (whole, from_the_whole_chunk, pool.chunk_length, 200), (best, from_the_best, pool.best, 1000)
        for table, summed_up, start, episodes in starts:
            rows = stored_runs(runs, pool, start, episodes)
            table[f"`{pool.task.name}`, `fixed:{pool.best}`"] = summed_up(pool, rows)
    print_with_mean(["Whole chunk", "Best horizon", "After 50", "After 200", "Runs with `deploy`"], whole)
    start, goal, *learnt, _ = np.mean(list(whole.values()), axis=0)
    print("Of the way:", *(f"{100 * (one - start) / (goal - start):.1f} %" for one in learnt), end="\n\n")
    print_with_mean(["After 1,000", "Runs over 5 lower", "Cost, 1 to 200", "Cost, 801 to 1,000"], best)


if __name__ == "__main__":
    main()
