"""`learn` over fixed horizons on the nine benchmark tasks, with episodes drawn from the pools of pool.py.

It resumes, and prints the tables of docs/results/learn.md, or the commands that fill the pools they lack.
"""

import argparse
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from known_truth import leading_horizon, play, says_deploy
from pool import BENCHMARKS, SCENES, stored, success
from runs import Runs

SEEDS = range(10_000, 10_012)
_stored = cache(stored)


@dataclass(frozen=True)
class Pool:
    name: str

    @property
    def chunk_length(self) -> int:
        return BENCHMARKS[self.name].horizons[-1]

    @property
    def best(self) -> int:
        """By the learning pool, as a user would find it. Of equals, the longest."""
        return max(reversed(BENCHMARKS[self.name].horizons), key=self.success)

    def success(self, horizon: int) -> float:
        return success(self.name, "learning", horizon)

    def episode(self, horizon: int, number: int, rng: np.random.Generator) -> tuple[bool, int]:
        episodes = _stored(self.name, "learning", horizon)
        return episodes[rng.integers(len(episodes))]

    def judged(self, horizon: int) -> float:
        """In %, on scenes that no run has seen."""
        return 100 * success(self.name, "judging", horizon)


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


def from_the_whole_chunk(pool: Pool, rows: list[dict[str, Any]]) -> list[float]:
    learnt = [np.mean([pool.judged(row[key]) for row in rows]) for key in ("early leader", "leader")]
    deploys = 100 * np.mean([row["deploy"] > 0 for row in rows])
    return [pool.judged(pool.chunk_length), pool.judged(pool.best), *learnt, deploys]


def from_the_best(pool: Pool, rows: list[dict[str, Any]]) -> list[float]:
    ends = np.array([pool.judged(row["leader"]) for row in rows]) - pool.judged(pool.best)
    costs = [np.mean([row[key] for row in rows]) for key in ("first cost", "last cost")]
    return [ends.mean(), 100 * np.mean(ends < -5), *costs]


def print_table(heads: list[str], rows: dict[str, list[float]]) -> None:
    print(f"\n| Task | {' | '.join(heads)} |\n{'|---' * (len(heads) + 1)}|")
    for name, row in (rows | {"Mean": np.mean(list(rows.values()), axis=0)}).items():
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(BENCHMARKS), metavar="TASK")
    runs, whole, best, lacking = Runs("replay"), {}, {}, []
    for pool in map(Pool, parser.parse_args().names):
        for rows, start, episodes in ((whole, pool.chunk_length, 200), (best, pool.best, 1000)):
            case = f"{pool.name} from fixed:{start} for {episodes}"
            rows[pool] = [runs.row(case, seed, run, pool, start, episodes, seed) for seed in SEEDS]
        needed = {pool.best, pool.chunk_length, *(row["leader"] for row in best[pool])}
        needed |= {row[key] for row in whole[pool] for key in ("early leader", "leader")}
        if short := [
            one for one in needed if len(stored(pool.name, "judging", one)) < len(SCENES["judging"])
        ]:
            lacking.append(f"pool.py {pool.name} --judging {' '.join(map(str, sorted(short)))}")
    if lacking:
        sys.exit("\n".join(["Run these first:", *lacking]))
    label = {pool: f"`{pool.name}`, `fixed:{pool.best}`" for pool in whole}
    table = {label[pool]: from_the_whole_chunk(pool, rows) for pool, rows in whole.items()}
    print_table(["Whole chunk", "Best horizon", "After 50", "After 200", "Runs with `deploy`"], table)
    start, goal, *learnt, _ = np.mean(list(table.values()), axis=0)
    print("\nOf the way:", *(f"{100 * (one - start) / (goal - start):.1f} %" for one in learnt))
    table = {label[pool]: from_the_best(pool, rows) for pool, rows in best.items()}
    print_table(["After 1,000", "Runs over 5 lower", "Cost, 1 to 200", "Cost, 801 to 1,000"], table)


if __name__ == "__main__":
    main()
