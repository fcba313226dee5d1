"""What a benchmark reports, and fair timing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    baseline_name: str
    baseline: float
    unit: str
    target: str
    met: bool


def interleaved_seconds(jobs: Sequence[Callable[[], object]], rounds: int, repeats: int = 1) -> list[float]:
    """Each job's median time for one call. Jobs take turns, so that a change of load touches all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            for _ in range(repeats):
                started = perf_counter()
                job()
                taken.append(perf_counter() - started)
    return [median(taken) for taken in times]
