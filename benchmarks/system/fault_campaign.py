"""Seeded faults at random moments, on real nodes and DDS: does the arm stop in time, and is anything lost?

The arm is ideal, so its rest is that of the executor's commands; stopping.py adds physics for five kinds.
Each trial is a line in the results file, so a run goes on where it stopped.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))
sys.path.insert(0, str(Path(__file__).parent))

import numpy as np
from faults import FAULTS, GROUPS, Bench
from harness import Processes, Ros, killable, private_domain, wait_for
from kept import RESULTS, add_row, load, read_rows
from plain_robot import Run
from stopping import HOLD, sweep

from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.errors import PavError
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_msgs.msg import Episode, RecorderStatus
from pav_ros.stand_in.trajectory_controller import RejectedTrajectory, TrajectoryController

COUNTS = {"fr3": 1000, "ur5e": 300, "so101": 300}
FIRST_COMMAND = 0.02
"""rad from the true pose."""
_EARLY_SHARE = 0.3
_FINISHED_EVERY = 5
"""Trials, before one of which a short episode runs to its end."""


def schedule(robot: str, count: int, seed: int) -> list[str]:
    names = [name for name, fault in FAULTS.items() if robot in fault.robots for _ in range(fault.weight)]
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.permutation(names) for _ in range(count // len(names) + 1)])[:count].tolist()


def motion(commands: list, due: float) -> dict[str, float]:
    """s from `due` to rest, the fastest joint's rad/s then, and rad between the first command and the arm."""
    if not commands:
        return {"rest": 0.0, "speed": 0.0, "first": 0.0}
    _, first, pose = commands[0]
    controller, waiting, samples = TrajectoryController(first.joint_names, pose), list(commands), []
    times = np.arange(due, max(commands[-1][0], due) + 0.5, 0.01)
    for now in times:
        while waiting and waiting[0][0] <= now:
            sent, message, there = waiting.pop(0)
            if not waiting or waiting[0][0] > now:
                with suppress(RejectedTrajectory):  # A suspended executor's last command can expire.
                    controller.receive(message, sent, there, np.zeros_like(there))
        samples.append(controller.sample(now))
    positions = np.array(samples)[:, 0]
    away = np.flatnonzero(np.abs(positions - positions[-1]).max(axis=1) > HOLD)
    return {
        "rest": round(float(times[away[-1] + 1] - due), 3) if len(away) else 0.0,
        "speed": round(float(np.abs(samples[0][1]).max()), 3),
        "first": round(float(np.abs(first.points[0].positions - pose).max()), 5),
    }


def finish_one(bench: Bench) -> str:
    """The id of a short episode that ran to its end. After a restart, the first goals may be refused."""
    for _ in range(30):
        if (result := Run(bench.ros, max_steps=2).result).outcome != "aborted":
            return str(result.episode_id)
    raise RuntimeError(f"No episode runs to its end: {result.reason}")


def trial(bench: Bench, name: str) -> dict:
    fault, commands, rng = FAULTS[name], bench.driver.commands, bench.rng
    early, delay = fault.early and rng.random() < _EARLY_SHARE, rng.uniform(0, 1)
    commands.clear()
    bench.episodes.clear()
    with ExitStack() as lasting:

        def inject() -> None:
            bench.due = time.time()
            lasting.enter_context(fault.inject(bench))

        def has_ended() -> bool:
            ends = (event.event == Episode.END for event in list(bench.episodes))
            return bench.run.is_over if bench.run else any(ends)

        if early:  # Up to 0.1 s before the goal, which thus races the checks.
            inject()
            time.sleep(delay / 10)
        bench.run = None if name.startswith("tool") else Run(bench.ros, max_steps=2000)
        if not bench.run:
            bench.nodes["tool"] = bench.start("tool")
        if not early:
            wait_for(lambda: commands or has_ended(), "the first command")
            time.sleep(delay)
            if has_ended():
                return {"false_stop": bench.run.result.reason if bench.run else bench.episodes[-1].reason}
            inject()
        if name != "executor kill -9":
            wait_for(has_ended, f"the end of the episode after {name}")
    result = bench.run.result if fault.codes else None
    # Once the fault is gone, nothing may move without a goal.
    ended = time.time()
    bench.driver.pass_time(0.3)
    bench.settle()
    row = motion(list(commands), bench.due) | {
        "early": bool(early),
        "resumed": bool(commands) and commands[-1][0] > ended,
    }
    return row | ({"code": result.error_code, "reason": result.reason.partition(". ")[0]} if result else {})


def run_rig(
    robot: str, results: Path, folder: Path, trials: list[tuple[int, str]], seed: int, deadline: float
) -> None:
    """Bags and logs go to `folder`. No trial starts after `deadline`."""
    finished = set()
    try:
        with (
            private_domain(),
            killable(),
            Ros() as ros,
            FakePolicyServer(sweep) as server,
            Processes(folder) as processes,
        ):
            bench = Bench(ros, processes, server, folder / "rollouts", robot=robot)
            bench.settle()
            is_fresh = True
            for index, name in trials:
                row: dict = {"false_stop": ""}
                while "false_stop" in row and time.monotonic() < deadline:  # It is kept, and made again.
                    bench.rng = np.random.default_rng([seed, index])
                    if is_fresh or index % _FINISHED_EVERY == 0:
                        finished.add(finish_one(bench))
                    row = trial(bench, name)
                    add_row(results, {"index": index, "fault": name, "load": load()} | row)
                    is_fresh = FAULTS[name].weight == 1 or "false_stop" in row
                for heard in (server.requests, server.headers, bench.statuses, bench.recorder):
                    del heard[:-1]
            wait_for(lambda: bench.recorder[-1].state != RecorderStatus.RECORDING, "the last bag")
    finally:
        add_row(results, {"finished": len(finished), "lost": sorted(finished - whole_episodes(folder))})
    for log in folder.glob("*.log"):
        if "Traceback" in (text := log.read_text(errors="replace")):
            sys.exit(f"A node raised an exception:\n{text}")


def whole_episodes(folder: Path) -> set[str]:
    whole = set()
    for bag in find_bags([folder]):
        try:
            record = read_episode(bag)
        except PavError:
            continue
        if record.outcome == "unlabelled" and len(record.steps) == 2:
            whole.add(record.info.episode_id)
    return whole


def report(results: Path) -> bool:
    """Print the figures, and say whether every target is met."""
    everything = read_rows(results)
    rows = [row for row in everything if "rest" in row]
    print(
        f"{'fault':26}{'count':>6}{'median rad/s':>14}{'median s':>10}{'worst s':>9}{'bound s':>9}{'late':>6}"
    )
    late = 0
    for group, faults in GROUPS.items():
        print(f"{group}:")
        for name, fault in faults.items():
            if own := [row for row in rows if row["fault"] == name]:
                rests, speeds = ([row[key] for row in own] for key in ("rest", "speed"))
                late += (misses := sum(rest > fault.bound for rest in rests))
                figures = (
                    f"{np.median(speeds):14.2f}{np.median(rests):10.2f}{max(rests):9.2f}{fault.bound:9.1f}"
                )
                print(f"  {name:24}{len(own):6}{figures}{misses:6}")
    finished = sum(row.get("finished", 0) for row in everything)
    first = max(row["first"] for row in rows)
    misnamed = [row for row in rows if "code" in row and row["code"] not in FAULTS[row["fault"]].codes]
    resumed, lost = sum(row["resumed"] for row in rows), sum(len(row.get("lost", ())) for row in everything)
    kinds, early = len({row["fault"] for row in rows}), sum(row["early"] for row in rows)
    print(f"{len(rows)} faults of {kinds} kinds, {early} of them just before the goal")
    print(f"At rest later than the bound: {late}. Moved again without a goal: {resumed}.")
    print(f"First command: at most {first:.4f} rad from the true pose (target {FIRST_COMMAND})")
    print(f"Finished episodes lost: {lost} of {finished}")
    for row in misnamed:
        print(f"Another error code than expected, {row['code']} after {row['fault']}: {row['reason']}")
    for row in everything:
        if "false_stop" in row:
            print(f"Stopped before the fault of trial {row['index']}: {row['false_stop']}")
    return not (late or resumed or lost or first > FIRST_COMMAND)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robot", choices=COUNTS, default="fr3")
    parser.add_argument("--results", type=Path, help="by default a file in results/, named by the robot")
    parser.add_argument("--faults", type=int, help="by default 1,000 on the FR3, and 300 on the others")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=np.inf, help="start no trial after this long")
    parser.add_argument(
        "--rigs", type=int, default=1, help="run so many side by side, each in its own domain"
    )
    parser.add_argument("--rig", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.results = options.results or RESULTS / f"faults-{options.robot}.jsonl"
    planned = schedule(options.robot, options.faults or COUNTS[options.robot], options.seed)
    done = {row["index"] for row in read_rows(options.results) if "rest" in row}
    left = [one for one in enumerate(planned) if one[0] not in done]
    if options.rig is not None:
        own = [one for one in left if one[0] % options.rigs == options.rig]
        with tempfile.TemporaryDirectory() as folder:
            run_rig(
                options.robot,
                options.results,
                Path(folder),
                own,
                options.seed,
                time.monotonic() + 60 * options.minutes,
            )
        return 0
    needed = {index % options.rigs for index, _ in left} if options.minutes else ()
    rigs = [subprocess.Popen([sys.executable, *sys.argv, "--rig", str(rig)]) for rig in needed]
    failed = [rig.wait() for rig in rigs]
    return int(not report(options.results) or any(failed))


if __name__ == "__main__":
    sys.exit(main())
