"""Success in real time over ROS, through `pav serve`, beside lock-step success on the same scenes.

The nodes have their default limits, so an aborted episode is a false stop.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

from harness import Processes, private_domain
from stack import bring_up

from pav_core.arm.motion.spline import Motion, Trajectory
from pav_core.control.results import EpisodeResult, abort_lines
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.statistics import compare, summarise
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Setup
from pav_core.plugins.franka.simulator.franka import FrankaEnv
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records.episode import CONTROL_RATE, EpisodeRecord
from pav_core.records.seeds import REPORTING
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags


class ArmBehind(FrankaEnv):
    """Lock-step with the timing of ROS, where the arm's targets are stamped ahead and the hand's are not."""

    def reset(self, seed: int) -> None:
        super().reset(seed)
        self._due = Motion(self.robot, self.joints(), 1 / CONTROL_RATE).brake()

    def follow(self, trajectory: Trajectory, gripper: float) -> None:
        due, self._due = self._due, trajectory
        super().follow(due, gripper)


@contextmanager
def served_policy() -> Iterator[str]:
    with subprocess.Popen(
        ["pav", "serve", "--policy", "builtin", "--port", "0"], stdout=subprocess.PIPE
    ) as server:
        try:
            yield server.stdout.readline().split()[-1].decode()
        finally:
            server.terminate()


def run_over_ros(task: str, selector: str, seeds: range, folder: Path) -> list[EpisodeRecord]:
    """Episodes that the folder holds already are not run again."""
    rollouts = folder / f"{task}-{selector}-{seeds.start}".replace(":", "_").replace(".", "_")
    rollouts.mkdir(parents=True, exist_ok=True)
    if left := seeds[len(find_bags([rollouts])) :]:
        with private_domain(), served_policy() as url, Processes(folder) as processes:
            arguments = {"policy": url, "selector": selector, "episodes": len(left), "seed": left.start}
            bring_up(processes, task, rollouts, **arguments).wait(120 + 60 * len(left))
    records = sorted(map(read_episode, find_bags([rollouts])), key=lambda record: record.info.seed)[
        : len(seeds)
    ]
    if [record.info.seed for record in records] != list(seeds):
        sys.exit(f"{rollouts} does not hold one episode of each scene.")
    return records


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=TASKS, default="place_cube")
    parser.add_argument("--selector", default="pav")
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--seed", type=int, default=REPORTING.start)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the bags there, and resume from them")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.episodes)
    with tempfile.TemporaryDirectory() as scratch:
        records = run_over_ros(options.task, options.selector, seeds, options.keep or Path(scratch))
    with Runner(Setup(), workers=1) as runner:
        lockstep = evaluate(runner, [options.task], [options.selector], seeds)
    with Runner(Setup(open_env=ArmBehind), workers=1) as runner:
        delayed = evaluate(runner, [options.task], [options.selector], seeds)
    live = [EpisodeResult.of(record) for record in records]
    for name, results in (("over ROS", live), ("lock-step", lockstep), ("arm behind", delayed)):
        summary = summarise(results)
        low, high = summary.success_interval
        print(
            f"{name}: {summary.successes} of {summary.episodes} succeed ({low:.0%} to {high:.0%}), "
            f"at {summary.mean_queries:.1f} queries",
            *abort_lines(results),
        )
    for name, results in (("lock-step", lockstep), ("arm behind", delayed)):
        pairs = compare(live, results)
        print(
            f"only over ROS: {pairs.only_selector}; only {name}: {pairs.only_other}; p = {pairs.p_value:.2f}"
        )
    waited = sum(step.waited_ticks for record in records for step in record.steps)
    print(f"ticks held for each query: {waited / sum(result.queries for result in live):.1f} (lock-step: 1)")

    targets = {"like lock-step with the arm behind": compare(live, delayed).p_value > 0.05}
    targets["no false stop"] = all(record.outcome != "aborted" for record in records)
    if options.task == "place_cube":
        first = sum(result.succeeded for result in live[:10])
        targets[f"at least 8 of the first 10 over ROS ({first})"] = first >= 8
    for target, met in targets.items():
        print(f"target: {target}: {'met' if met else 'MISSED'}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
