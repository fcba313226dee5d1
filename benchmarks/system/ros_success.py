"""Success in real time over ROS, through `pav serve`, beside lock-step success on the same scenes.

The nodes have their default limits, so an aborted episode is a false stop. Each pair of episodes is a line in
the results file, so a run goes on where it stopped. Run it on an idle computer: a node that is held up makes
the arm wait, which changes the episode.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from harness import Processes, private_domain
from kept import RESULTS, add_row, load, read_rows
from made_up_clock import MadeUpClock
from stack import bring_up

from pav_core.control.selectors.registry import make_selector
from pav_core.evaluation.statistics import student_interval
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Setup
from pav_core.plugins.franka.tasks import TASKS
from pav_core.policies.registry import open_policy
from pav_core.records.episode import EpisodeRecord
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags

_BATCH = 20
"""Episodes of one launch, after which the results are kept."""


@contextmanager
def served_policy() -> Iterator[str]:
    with subprocess.Popen(
        ["pav", "serve", "--policy", "builtin", "--port", "0"], stdout=subprocess.PIPE
    ) as server:
        try:
            yield server.stdout.readline().split()[-1].decode()
        finally:
            server.terminate()


def over_ros(references: list[EpisodeRecord], selector: str) -> Iterator[dict]:
    """The same scenes as `references`, whose seeds follow one another."""
    first = references[0].info
    with tempfile.TemporaryDirectory() as name, private_domain(), served_policy() as url:
        rollouts = Path(name, "rollouts")
        with Processes(Path(name)) as processes:
            arguments = {"policy": url, "selector": selector, "episodes": len(references), "seed": first.seed}
            bring_up(processes, first.task, rollouts, **arguments).wait(120 + 60 * len(references))
        records = {record.info.seed: record for record in map(read_episode, find_bags([rollouts]))}
    for reference in references:
        if not (record := records.get(reference.info.seed)):
            sys.exit(f"Scene {reference.info.seed} did not run over ROS; see the launch's output above.")
        yield {
            "live": record.outcome,
            "reason": record.reason,
            "queries": len(record.decisions),
            "waited_ticks": sum(step.waited_ticks for step in record.steps),
            "load": load(),
        }


def on_made_up_clock(references: list[EpisodeRecord], selector: str) -> Iterator[dict]:
    policy, clock = open_policy("builtin"), MadeUpClock(references[0].info.task)
    for reference in references:
        yield {"live": clock.run(reference.info, policy, make_selector(selector, policy.info))}


def report(rows: list[dict]) -> bool:
    wins = np.array([[row[kind] == "success" for row in rows] for kind in ("live", "lock_step")], dtype=int)
    low, high = student_interval(list(wins[0] - wins[1]))
    aborted = [row for row in rows if row["live"] == "aborted"]
    print(f"Of {len(rows)} scenes, {wins[0].sum()} succeed live and {wins[1].sum()} in lock-step.")
    print(f"The difference is {low:+.1%} to {high:+.1%} (95 %, paired; the target is that it includes 0).")
    print(f"False stops: {len(aborted)} (target 0)", *aborted, sep="\n")
    if queries := sum(row.get("queries", 0) for row in rows):
        waited = sum(row["waited_ticks"] for row in rows)
        print(f"Ticks held for each query: {waited / queries:.1f} (lock-step: 1)")
    return low <= 0 <= high and not aborted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, default="stack_cubes")
    parser.add_argument("--selector", default="random")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--made-up-clock", action="store_true", help="leave out DDS and real time")
    parser.add_argument("--results", type=Path, help="by default a file in results/, named by the options")
    options = parser.parse_args()
    kind, run = ("made_up_clock", on_made_up_clock) if options.made_up_clock else ("ros", over_ros)
    results = options.results or RESULTS / f"{kind}_{options.task}_{options.selector.replace(':', '_')}.jsonl"
    with Runner(Setup(), workers=1) as runner:
        for first in range(len(read_rows(results)), options.episodes, _BATCH):
            seeds = range(first, min(first + _BATCH, options.episodes))
            references = list(runner.run(Job(options.task, options.selector, seed) for seed in seeds))
            for reference, row in zip(references, run(references, options.selector), strict=True):
                add_row(results, {"seed": reference.info.seed, "lock_step": reference.outcome} | row)
    return int(not report(read_rows(results)))


if __name__ == "__main__":
    sys.exit(main())
