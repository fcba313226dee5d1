"""What one decision of the default verifier takes at each stride, beside a query of the built-in policy."""

import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.anchored.study import Study, train_on
from benchmarks.cells import RESULTS
from benchmarks.tasks import TASKS
from pav_core.rollouts.bag import read_episode
from pav_core.verifier.checkpoint import load_verifier

STRIDES, ROLLOUTS, PRICE = (1, 2, 5, 10), 30, 0.01


def measure(stride: int, out: Path) -> dict[str, float]:
    """Medians in ms, over the queries of the training episodes. Chunks have 50 actions."""
    task = replace(TASKS["place_cube"], stride=stride)
    bags = Study(task, out).record(range(ROLLOUTS))
    train_on(bags, out / "verifier", task.baseline, {})
    verifier, times = load_verifier(out / "verifier"), []
    score = verifier.scorer()
    for query in [one for bag in bags for one in read_episode(bag).decisions]:
        started = time.perf_counter()
        verifier.recipe.choose(score(query.context, query.actions, query.state), stride, PRICE)
        times.append((time.perf_counter() - started, query.policy_seconds))
    decision, policy = (1000 * np.median(times, axis=0)).round(2)
    return {"decision_ms": decision, "policy_ms": policy}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        results = {f"stride {stride}": measure(stride, Path(folder, str(stride))) for stride in STRIDES}
    print(text := json.dumps(results, indent=1))
    (RESULTS / "decision.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
