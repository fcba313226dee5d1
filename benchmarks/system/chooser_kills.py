"""Kills a recording `Chooser` at random moments, and checks that every bag opens and no label is lost.

Each process goes on in the folder of those before it. It reports every step and label through a pipe, just
after the call has returned, and the bags are compared with those reports.
"""

import argparse
import itertools
import json
import logging
import multiprocessing
import os
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from pav_core import Chooser, PavError
from pav_core.rollouts.bag import read_episode

RESULTS = Path(__file__).parents[1] / "results" / "chooser_kills.jsonl"
RATE = 30.0
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def record(selector: str, folder: str, seed: int, pipe: Connection) -> None:
    """Episodes without end. Every second one is labelled only after its block."""
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    rng = np.random.default_rng(seed)
    obs = {
        "joints": np.zeros(8),
        **{name: rng.integers(256, size=(480, 640, 3), dtype="u1") for name in "abc"},
    }
    chooser = Chooser(selector, baseline=8, rollouts=folder, control_rate=RATE)
    pipe.send(None)
    with suppress(KeyboardInterrupt):
        for count in itertools.count(seed):
            success, steps = bool(rng.integers(2)), rng.integers(3, 20)
            with chooser.episode() as episode:
                while episode.step < steps:
                    for _ in episode.prefix(np.zeros((16, 8)), state=obs):
                        pipe.send((episode.bag, "steps", episode.step))
                        time.sleep(1 / RATE)
                        episode.observe(state=obs)
                        if episode.step == steps:
                            break
                pipe.send((episode.bag, "meant", "success" if success else "failure"))
                if count % 2:
                    episode.label(success)
                    pipe.send((episode.bag, "labelled", True))
            if not count % 2:
                episode.label(success)
                pipe.send((episode.bag, "labelled", True))


def kill_once(selector: str, folder: str, seed: int, reports: dict[Path, dict[str, object]]) -> None:
    rng = np.random.default_rng([seed, 1])
    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(
        target=record, args=(selector, folder, seed, sender)
    )
    process.start()
    sender.close()
    if not receiver.poll(120):
        process.kill()
        raise TimeoutError("The Chooser did not open its folder")
    receiver.recv()
    time.sleep(rng.uniform(0, 2))
    os.kill(process.pid, SIGNALS[seed % len(SIGNALS)])
    process.join(60)
    process.kill()
    with suppress(EOFError):
        while receiver.poll(1):
            bag, name, value = receiver.recv()
            reports.setdefault(bag, {})[name] = value


def measure(selector: str, kills: int, folder: str) -> dict[str, object]:
    Chooser(selector, baseline=8, rollouts=folder).close()  # The forks then have nothing to import.
    reports: dict[Path, dict] = {}
    for seed in range(kills):
        kill_once(selector, folder, seed, reports)
    outcomes, unreadable, wrong, most_lost = {}, 0, 0, 0
    for bag in set(Path(folder).resolve().glob("[!.]*")) - {Path(folder, "verifiers").resolve()}:
        report = reports.get(bag, {})
        try:
            stored = read_episode(bag, images=True)
        except PavError as error:
            print(error)
            unreadable += 1
            continue
        outcomes[bag] = stored.outcome
        wrong += stored.outcome in ("success", "failure") and stored.outcome != report.get("meant")
        most_lost = max(most_lost, report.get("steps", 0) - len(stored.steps))
    labelled = {bag: report["meant"] for bag, report in reports.items() if report.get("labelled")}
    return {
        "selector": selector,
        "kills": kills,
        "cores": os.cpu_count(),
        "load": round(os.getloadavg()[0], 1),
        "outcomes": Counter(outcomes.values()),
        "unreadable_bags": unreadable,
        "labels": len(labelled),
        "lost_labels": sum(outcomes.get(bag) != meant for bag, meant in labelled.items()),
        "wrong_labels": wrong,
        "episodes_without_a_bag": sum(not bag.exists() for bag in reports),
        "most_seconds_lost": round(most_lost / RATE, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--selector", default="learn")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--out", type=Path, default=RESULTS, help="each run adds a line")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        line = json.dumps(measure(arguments.selector, arguments.kills, folder))
    print(f"{line}\nTargets: no unreadable bag, and no lost or wrong label.")
    arguments.out.parent.mkdir(exist_ok=True)
    with arguments.out.open("a") as file:
        print(line, file=file)


if __name__ == "__main__":
    main()
