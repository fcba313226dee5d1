"""The executor's benchmarks, in small. No test judges a time."""

import runpy
from pathlib import Path

BENCHMARKS = Path(__file__).parents[3] / "benchmarks" / "system"


def test_the_simulated_arm_stops_and_stays_after_each_kind_of_fault() -> None:
    stopping = runpy.run_path(str(BENCHMARKS / "stopping.py"))
    results = stopping["measure"](5, seed=0)
    assert results.keys() == stopping["REASONS"].keys()
    assert max(speed for trials in results.values() for _, speed in trials) > 0.5


def test_the_timing_benchmark_finds_every_step_and_query(tmp_path: Path) -> None:
    timing = runpy.run_path(str(BENCHMARKS / "executor_timing.py"))
    figures = timing["measure"](tmp_path, 15, (64, 48), selector="fixed:5")
    assert (len(figures["steps"]), len(figures["added"])) == (12, 2)
    assert (figures["added"] > 0).all()
