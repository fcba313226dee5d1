"""Simulated episodes as bags, for training."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pav_core.control.results import EpisodeResult
from pav_core.control.selectors.registry import parse_spec
from pav_core.evaluation.envs.benchmarks import task_names
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Worker, check_shared
from pav_core.records.files import claim
from pav_core.rollouts.bag import episode_path, write_episode


def collect(
    runner: Runner, folder: Path, tasks: Sequence[str], selector: str, seeds: Sequence[int], *, images: bool
) -> Iterator[EpisodeResult | None]:
    """One result for each task and seed; None where `folder` already holds that episode."""
    tasks, selector = task_names(tasks), str(parse_spec(selector))
    list(runner.map(Worker.facts, [selector]))
    jobs = (Job(task, selector, seed, True, images) for task in tasks for seed in seeds)
    return _record_all(runner, folder, jobs)


def _record_all(runner: Runner, folder: Path, jobs: Iterable[Job]) -> Iterator[EpisodeResult | None]:
    with claim(folder):
        yield from runner.map(partial(_record, folder.resolve()), jobs)


def _record(folder: Path, worker: Worker, job: Job) -> EpisodeResult | None:
    check_shared(folder)
    if episode_path(folder, worker.episode_id(job)).exists():
        return None
    record = worker.run(job)
    write_episode(folder, record)
    return EpisodeResult.of(record)
