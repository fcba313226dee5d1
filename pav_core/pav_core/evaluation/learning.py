"""`learn` in a simulator: rounds of episodes in parallel, each round drawn from the bags of those before."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import time_ns

from filelock import FileLock, Timeout

from pav_core.control.learn.course import Draw, Lesson
from pav_core.control.learn.learner import Learner
from pav_core.control.results import EpisodeResult
from pav_core.evaluation.workers.progress import episode_bar
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Worker, check_shared
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.files import remove_stale_drafts, replace_file
from pav_core.rollouts.bag import write_episode
from pav_core.verifier.verdict import overall_answer

FORMAT_VERSION = 1
_ROUNDS = 12
"""A round adds one episode for every so many that have run, so that little is drawn on old knowledge."""
_LANES, _LANE_WIDTH = 8, 100_000
"""Runs that share a folder take their scenes from different lanes of seeds."""


def learn(
    runner: Runner, learner: Learner, tasks: Sequence[str], seeds: range, *, images: bool, workers: int = 1
) -> tuple[list[Lesson], list[EpisodeResult]]:
    """Run until each task has `len(seeds)` episodes in the folder. Also gives the results of the new ones."""
    results: list[EpisodeResult] = []
    learner.folder.mkdir(parents=True, exist_ok=True)
    remove_stale_drafts(learner.folder)
    jobs = [Job(task, f"fixed:{learner.baseline}", seeds.start) for task in tasks]
    infos = [learner.stamp(info) for info in runner.map(Worker.describe, jobs)]
    if given := learner.given:
        given[0].check_policy(runner.policy_info)
        given[0].card.check_episode(infos[0])
    with _lane(learner.folder) as lane, episode_bar(len(tasks) * len(seeds)) as bar:
        for info in infos:
            course = learner.course(info)
            bar.update(min(len(course.entries), len(seeds)))
            used = {one.info.seed for one in course.bags}
            first = seeds.start + lane * _LANE_WIDTH
            fresh = (seed for seed in range(first, 2**31) if seed not in used)
            while (count := len(course.entries)) < len(seeds):
                size = min(max(2, workers, count // _ROUNDS), len(seeds) - count)
                scenes = [next(fresh) for _ in range(size)]
                start, draws = time_ns(), learner.draw(info, scenes)
                orders = [
                    (start + place, *both) for place, both in enumerate(zip(scenes, draws, strict=True))
                ]
                played = list(runner.map(partial(_play, learner.folder.resolve(), info, images), orders))
                if all(result.aborted and (not result.queries or not count) for result in played):
                    raise PavError("Every episode of a round was aborted", played[0].reason)
                results += played
                course = learner.course(info)
                bar.set_postfix_str(f"{course.leader.name} leads", refresh=False)
                bar.update(len(course.entries) - count)
    return [learner.course(info).lesson() for info in infos], results


def write_lessons(path: Path, lessons: Sequence[Lesson], about: Mapping[str, object]) -> None:
    """As JSON. `about` says how the episodes came about; its values must be plain data."""
    tasks = [
        {
            "task": lesson.task,
            "baseline": lesson.baseline,
            "verdict": lesson.advice.answer,
            "verdict_reason": lesson.advice.finding,
            "run": lesson.advice.run,
            "episodes_left": lesson.advice.episodes_left,
            "candidates": [asdict(record) for record in lesson.records],
            "episodes": [
                {"candidate": one.assignment.candidate, "success": one.success, "queries": one.queries}
                for one in lesson.episodes
            ],
        }
        for lesson in lessons
    ]
    verdict = overall_answer([lesson.advice.answer for lesson in lessons])
    content = {"format_version": FORMAT_VERSION, "about": about, "verdict": verdict, "tasks": tasks}
    replace_file(path, json.dumps(content, allow_nan=False) + "\n")


def _play(
    folder: Path, like: EpisodeInfo, images: bool, worker: Worker, order: tuple[int, int, Draw]
) -> EpisodeResult:
    start_time, seed, draw = order
    check_shared(folder)
    job = Job(
        like.task,
        draw.spec,
        seed,
        images=images,
        verifier=draw.verifier,
        baseline=draw.baseline,
        assignment=draw.assignment,
    )
    record = worker.run(job)
    record.info = replace(
        record.info,
        episode_id=f"{like.task}-{seed:07d}-{secrets.token_hex(4)}",
        selector=like.selector,
        baseline=like.baseline,
    )
    write_episode(folder, record, start_time=start_time)
    return EpisodeResult.of(record)


@contextmanager
def _lane(folder: Path) -> Iterator[int]:
    """The same scene and candidate would give the same episode, which must not count twice."""
    with ExitStack() as held:
        for lane in range(_LANES):
            try:
                held.enter_context(FileLock(folder / f".learn-{lane}.lock", timeout=0))
            except Timeout:
                continue
            yield lane
            return
    raise PavError(f"{_LANES} runs are learning in {folder} already", "Give one of them more --workers")
