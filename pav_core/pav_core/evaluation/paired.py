"""Every selector on the same scenes, with the same policy noise."""

import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pav_core.control.results import EpisodeResult
from pav_core.control.selectors.registry import parse_spec
from pav_core.control.selectors.spec import Spec
from pav_core.evaluation.envs.benchmarks import scene_id, task_names
from pav_core.evaluation.workers.progress import Progress, episode_bar
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, SelectorFacts, Worker
from pav_core.records.errors import PavError
from pav_core.records.files import digest

_log = logging.getLogger(__name__)


def evaluate(
    runner: Runner,
    tasks: Sequence[str],
    selectors: Sequence[str],
    seeds: Sequence[int],
    *,
    progress_file: Path | None = None,
    warn_of_seen_scenes: bool = True,
) -> list[EpisodeResult]:
    """Results by task, then selector, then seed. Every selector is checked before the first episode.

    With a `progress_file`, episodes found there are not run again, and each new one is added to it.
    """
    tasks = task_names(tasks)
    scenes = {task: {scene_id(task, seed) for seed in seeds} for task in tasks}
    for task, distinct in scenes.items():
        if len(distinct) < len(set(seeds)):
            raise PavError(
                f"{task} has only {len(distinct)} initial states", "Run at most that many episodes"
            )
    names = list(dict.fromkeys(str(parse_spec(spec)) for spec in selectors))
    sources = shuffled_sources(names)
    names = list(dict.fromkeys([*names, *sources.values()]))
    plain = [name for name in names if name not in sources]
    facts = dict(zip(plain, runner.map(Worker.facts, plain), strict=True))
    if warn_of_seen_scenes:
        _warn_of_seen_scenes(facts, scenes)
    if progress_file and not runner.policy_info.fingerprint:
        _log.warning("The policy has no fingerprint to tell its weights by, so this run cannot be resumed.")
        progress_file = None
    done: dict[tuple[str, str, int], EpisodeResult] = {}

    def run(jobs: list[Job]) -> None:
        keys = [
            digest(job.task, job.seed, facts[sources.get(job.selector, job.selector)].digest, job.horizons)
            for job in jobs
        ]
        missing = []
        for job, key in zip(jobs, keys, strict=True):
            if earlier := progress.get(key):
                done[job.task, job.selector, job.seed] = replace(earlier, selector=job.selector)
            else:
                missing.append((job, key))
        if kept := len(jobs) - len(missing):
            bar.write(f"Resuming: {kept} episodes are taken from {progress_file}.", sys.stderr)
            bar.update(kept)
        for (job, key), result in zip(
            missing, runner.map(episode_result, (job for job, _ in missing)), strict=True
        ):
            done[job.task, job.selector, job.seed] = result
            if not result.aborted:  # Whatever aborted it may have been mended by the next run.
                progress.put(key, result)
            bar.update()

    total = len(tasks) * len(names) * len(seeds)
    with closing(Progress(progress_file)) as progress, episode_bar(total) as bar:
        run([Job(task, name, seed) for task in tasks for seed in seeds for name in plain])
        pools = {
            (task, name): horizon_pool([done[task, source, seed] for seed in seeds])
            for task in tasks
            for name, source in sources.items()
        }
        run([Job(task, name, seed, horizons=pool) for (task, name), pool in pools.items() for seed in seeds])
    return [done[task, name, seed] for task in tasks for name in names for seed in seeds]


def shuffled_sources(selectors: Sequence[str]) -> dict[str, str]:
    """For each `shuffled` spec, the `pav` spec with its settings; without any, the first `pav` of the run."""
    specs = [Spec.parse(text) for text in selectors]
    first = next((spec for spec in specs if spec.name == "pav"), Spec("pav", {}))
    return {
        str(spec): str(Spec("pav", spec.values) if spec.values else first)
        for spec in specs
        if spec.name == "shuffled"
    }


def horizon_pool(results: Sequence[EpisodeResult]) -> tuple[int, ...]:
    return tuple(horizon for result in results for horizon in result.horizons)


def episode_result(worker: Worker, job: Job) -> EpisodeResult:
    return EpisodeResult.of(worker.run(job))


def _warn_of_seen_scenes(facts: Mapping[str, SelectorFacts], scenes: Mapping[str, set[str]]) -> None:
    for name, known in facts.items():
        if count := sum(len(scenes[task] & known.seen.get(task, set())) for task in scenes):
            _log.warning(
                "The verifier of %s was trained or tuned on %d of these scenes, which flatters it. "
                "Report on other seeds.",
                name,
                count,
            )
