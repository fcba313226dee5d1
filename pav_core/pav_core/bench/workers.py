"""Two workers against one, on the same episodes. Starting the workers is not timed."""

from functools import partial

from pav_core.bench.figure import Figure, interleaved_seconds
from pav_core.evaluation.paired import episode_result
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job
from pav_core.records.seeds import TUNING

_TARGET = 1.7


def measure(rounds: int = 3, episodes: int = 40) -> list[Figure]:
    jobs = [Job("stack_cubes", "fixed:10", seed) for seed in TUNING[:episodes]]

    def run(runner: Runner) -> object:
        return list(runner.map(episode_result, jobs))

    with Runner(workers=2) as two, Runner(workers=1) as one:
        list(one.run(jobs[:1]))
        run(two)
        fast, slow = (
            episodes / taken for taken in interleaved_seconds([partial(run, two), partial(run, one)], rounds)
        )
    return [
        Figure(
            "Two workers",
            fast,
            "one worker",
            slow,
            "episodes/s",
            f"at least {_TARGET}x as fast",
            fast >= _TARGET * slow,
        )
    ]
