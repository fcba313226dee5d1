"""Real episodes at every fixed horizon that `learn` can reach, so that many runs can draw from them.

Runs learn from the tuning scenes, and what they learnt is judged on the reporting scenes. It resumes.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.cells import Cell
from benchmarks.tasks import SCENES, Task, chosen, study_parser
from pav_core.control.learn.candidates import fixed_horizons

_FIRST_LOOK, _BELOW_A_STALL = 30, 10
"""Episodes. A short horizon at which the policy stalls is costly to run and seldom drawn, so it gets few."""


@dataclass(frozen=True)
class Pool:
    task: Task
    workers: int = 1

    @property
    def chunk_length(self) -> int:
        return self.task.chunk_length

    @property
    def horizons(self) -> list[int]:
        """Longest first."""
        ladder = fixed_horizons(self.chunk_length, self.chunk_length)
        return sorted((int(one.horizon) for one in ladder), reverse=True)

    @property
    def best(self) -> int:
        """On the tuning scenes, as a user would find it. Of equals, the longest."""
        return max(sorted({*self.horizons, *self.task.horizons}, reverse=True), key=self.success)

    def success(self, horizon: int) -> float:
        return float(_episodes(self, horizon)["success"].mean())

    def episode(self, horizon: int, number: int, rng: np.random.Generator) -> tuple[bool, int]:
        cell = _episodes(self, horizon)
        drawn = rng.integers(len(cell["success"]))
        return bool(cell["success"][drawn]), max(int(cell["queries"][drawn]), 1)

    def judged(self, horizon: int) -> float:
        """In %, on scenes that no run has seen."""
        return 100 * float(self.task.fixed("reporting", horizon, workers=self.workers)["success"].mean())


@cache
def _episodes(pool: Pool, horizon: int) -> Cell:
    longer = [other for other in pool.horizons if other > horizon]
    has_stalled = bool(longer) and len(_episodes(pool, longer[-1])["success"]) < len(SCENES["tuning"])
    first = pool.task.fixed("tuning", horizon, _BELOW_A_STALL if has_stalled else _FIRST_LOOK, pool.workers)
    if horizon <= 8 and first["success"].mean() < 0.6 * max(map(pool.success, longer)):
        return pool.task.cells[f"tuning fixed:{horizon}"]
    return pool.task.fixed("tuning", horizon, workers=pool.workers)


def main() -> None:
    options = study_parser(__doc__, "learning").parse_args()
    for pool in (Pool(task, options.workers) for task in chosen(options)):
        print(pool.task.name, *(f"{one}: {pool.success(one):.0%}" for one in pool.horizons), flush=True)
        pool.judged(pool.best)


if __name__ == "__main__":
    main()
