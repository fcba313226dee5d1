"""What `learn` takes to draw a candidate and to reopen its folder, when that holds 2,000 bags."""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.cells import RESULTS
from pav_core import Chooser

BAGS, TIMED = 2000, 100
CHUNK = np.zeros((50, 8))
_REOPEN = """
import sys, time
started = time.perf_counter()
from pav_core import Chooser
assert Chooser("learn", baseline="fixed:50", rollouts=sys.argv[1]).verdict
print(time.perf_counter() - started)
"""


def play(chooser: Chooser, rng: np.random.Generator) -> float:
    """One episode of 50 steps, in which horizons near 12 do best. Returns the ms that it took to begin."""
    started, queries = time.perf_counter(), 0
    with chooser.episode() as episode:
        taken = 1000 * (time.perf_counter() - started)
        while episode.step < 50:
            queries += 1
            for _ in episode.prefix(CHUNK, state=rng.normal(size=8)):
                episode.observe(state=rng.normal(size=8))
        episode.label(rng.random() < 0.8 - 0.15 * abs(np.log2(queries / 4)))
    return taken


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        with Chooser("learn", baseline="fixed:50", rollouts=folder) as learning:
            for _ in range(BAGS):
                play(learning, rng)
            with Chooser("fixed:12", rollouts=other) as fixed:
                times = np.array([(play(learning, rng), play(fixed, rng)) for _ in range(TIMED)])
        reopening = [
            float(subprocess.check_output([sys.executable, "-c", _REOPEN, one])) for one in (folder, other)
        ]
    results = {
        "bags": BAGS,
        "ms to begin an episode": {
            name: {"median": round(np.median(own), 1), "worst": round(own.max(), 1)}
            for name, own in zip(("learn", "fixed"), times.T, strict=True)
        },
        "s to import, reopen and give the verdict": round(reopening[0], 2),
        f"the same with {TIMED} bags": round(reopening[1], 2),
        "load": round(os.getloadavg()[0], 1),
    }
    print(text := json.dumps(results, indent=1))
    (RESULTS / "learning-cost.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
