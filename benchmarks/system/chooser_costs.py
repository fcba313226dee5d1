"""What a recording `Chooser` with three 640x480 cameras adds to a control step, and to the process's memory.

A step lasts from the arrival of an observation until its action is ready. One episode runs in real time, and
stretches of it alternate with the same loop without PAV, so that the machine's other work slows both alike.
"""

import argparse
import json
import os
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pav_core import Chooser

RESULTS = Path(__file__).parents[1] / "results" / "chooser_costs.jsonl"
STRETCH = 100
"""Steps before the other loop takes its turn."""
CHUNK = np.zeros((50, 8), np.float32)


class Robot:
    """Its cameras fill the same arrays at every step, as drivers do."""

    def __init__(self) -> None:
        self._frames = np.random.default_rng(0).integers(256, size=(4, 480, 640, 3), dtype=np.uint8)
        self._steps = 0
        self.obs = {"joints": np.zeros(8), **{name: self._frames[0].copy() for name in ("a", "b", "c")}}

    def sense(self) -> None:
        self._steps += 1
        self.obs["joints"][:] = self._steps % 7
        for camera in ("a", "b", "c"):
            self.obs[camera][:] = self._frames[self._steps % 4]


def timed(step: Callable[[], None], rate: float) -> Iterator[tuple[float, float]]:
    """For each step of a stretch, ms by the clock and ms of this thread's processor time."""
    for _ in range(STRETCH):
        started, used = time.perf_counter(), time.thread_time()
        step()
        seconds = time.perf_counter() - started
        yield 1e3 * seconds, 1e3 * (time.thread_time() - used)
        time.sleep(max(1 / rate - seconds, 0))


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def measure(selector: str, steps: int, rate: float, folder: str) -> dict[str, object]:
    robot, with_pav, without, loads = Robot(), [], [], []
    chooser = Chooser(selector, baseline=25, rollouts=folder, control_rate=rate)
    before = resident_mb()
    with chooser.episode() as episode:
        actions: Iterator[np.ndarray] = iter(())

        def step() -> None:
            nonlocal actions
            robot.sense()
            episode.observe(state=robot.obs)
            if next(actions, None) is None:
                next(actions := episode.prefix(CHUNK, state=robot.obs))

        while episode.step < steps:
            with_pav += timed(step, rate)
            without += timed(robot.sense, rate)
            loads.append(os.getloadavg()[0])
        episode.label(True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    result: dict[str, object] = {
        "selector": selector,
        "steps": episode.step,
        "rate": rate,
        "cores": os.cpu_count(),
        "mean_load": round(float(np.mean(loads)), 1),
        "peak_growth_mb": round(peak - before, 1),
        "bag_mb": round(sum(file.stat().st_size for file in Path(folder).rglob("*")) / 1e6),
    }
    for name, percentile in (("median", 50), ("p99", 99)):
        pav, bare = (np.percentile(times, percentile, axis=0) for times in (with_pav, without))
        result[name] = {
            "with_ms": round(pav[0], 2),
            "without_ms": round(bare[0], 2),
            "ratio": round(pav[0] / bare[0], 2),
            "added_ms": round(pav[0] - bare[0], 2),
            "added_processor_ms": round(pav[1] - bare[1], 2),
        }
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--selector", default="learn")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=30.0, help="Hz")
    parser.add_argument("--out", type=Path, default=RESULTS, help="each run adds a line")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        line = json.dumps(measure(arguments.selector, arguments.steps, arguments.rate, folder))
    print(f"{line}\nTargets: peak_growth_mb under 100, and added_ms under 2 at p99.")
    arguments.out.parent.mkdir(exist_ok=True)
    with arguments.out.open("a") as file:
        print(line, file=file)


if __name__ == "__main__":
    main()
