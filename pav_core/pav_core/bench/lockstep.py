"""Control steps a second of lock-step evaluation on one core, with the built-in policy."""

from time import perf_counter

from pav_core.bench.figure import Figure
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records.seeds import TUNING

_TARGET = 150
_SELECTORS = ("pav", "fixed:5")
"""The second queries as often as a verifier ever can."""


def measure(rounds: int = 5, selectors: tuple[str, str] = _SELECTORS) -> list[Figure]:
    steps, seconds = [0, 0], [0.0, 0.0]
    with Runner() as runner:
        list(runner.run(Job(task, selectors[0], TUNING.start) for task in TASKS))
        for seed in TUNING[:rounds]:
            for index, selector in enumerate(selectors):
                started = perf_counter()
                steps[index] += sum(
                    len(one.steps) for one in runner.run(Job(task, selector, seed) for task in TASKS)
                )
                seconds[index] += perf_counter() - started
    own, baseline = (count / taken for count, taken in zip(steps, seconds, strict=True))
    name, met = f"Lock-step evaluation of {selectors[0]}", min(own, baseline) >= _TARGET
    return [Figure(name, own, selectors[1], baseline, "steps/s", f"both at least {_TARGET}", met)]
