"""Idle time, success and time to completion with a slow policy, with and without prefetch, in lock-step.

`pav` is an anchored verifier from 200 rollouts a task, recorded with the same latency and in the same mode.
"""

import argparse
from pathlib import Path

from benchmarks.anchored.study import REPORTING, Study
from benchmarks.tasks import BENCHMARKS
from pav_core.control.prefetch import SYNCHRONOUS, Prefetch
from pav_core.control.results import EpisodeResult
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.statistics import compare, summarise
from pav_core.records.episode import CONTROL_RATE

LATENCY = 0.2
ROLLOUTS = 200
MODES = {
    "synchronous": SYNCHRONOUS,
    "prefetch": Prefetch(lead=LATENCY),
    "never-wait": Prefetch(lead=LATENCY, fresh_look_horizon=0),
    **{f"overlap-{steps}": Prefetch(lead=LATENCY, overlap=steps) for steps in (1, 2, 3)},
    "overlap-2-guided": Prefetch(lead=LATENCY, overlap=2, guided=True),
}
RUNS = ("pav/synchronous", "pav/overlap-1")


def measure(run: str, seeds: range, workers: int, out: Path) -> list[EpisodeResult]:
    selector, _, mode = run.rpartition("/")
    results = []
    for task in BENCHMARKS["first"]:
        study = Study(task, out.resolve() / mode / task.name, workers, latency=LATENCY, prefetch=MODES[mode])
        with study.runner(study.verifier(ROLLOUTS, 0) if selector == "pav" else None) as runner:
            results += evaluate(runner, [task.task], [selector], seeds, progress_file=out / "progress.sqlite")
    return results


def describe(results: list[EpisodeResult], reference: list[EpisodeResult]) -> str:
    summary = summarise(results)
    low, high = compare(results, reference).success_interval
    difference = "" if results is reference else f"{100 * low:+.1f} to {100 * high:+.1f}"
    moving = sum(result.seconds - result.idle_seconds for result in results)
    slowed = (moving - sum(result.steps for result in results) / CONTROL_RATE) / sum(
        r.seconds for r in results
    )
    return (
        f"{summary.success_rate:8.1%}{difference:>18}{summary.mean_queries:9.1f}"
        f"{summary.idle_share:7.1%}{slowed:8.1%}{summary.mean_seconds_to_success or float('nan'):14.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=RUNS, help=f"SELECTOR/MODE, with {', '.join(MODES)}")
    parser.add_argument("--episodes", type=int, default=200, help="of each task")
    parser.add_argument("--seed", type=int, default=REPORTING.start)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/prefetch"), help="kept, so that a run resumes")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    seeds = range(arguments.seed, arguments.seed + arguments.episodes)
    print(f"A policy that takes {1000 * LATENCY:.0f} ms. Target: idle under 5 % with prefetch.")
    print(f"{'':22} success  less first, 95 %  queries   idle  slowed  s to success")
    reference: list[EpisodeResult] = []
    for run in arguments.runs:
        results = measure(run, seeds, arguments.workers, arguments.out)
        reference = reference or results
        print(f"{run:22}{describe(results, reference)}", flush=True)


if __name__ == "__main__":
    main()
