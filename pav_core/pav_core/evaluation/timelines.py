"""Single episodes as the report shows them: where each chunk was cut, and what the cameras saw there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pav_core.control.results import EpisodeResult, by_selector, by_task
from pav_core.evaluation.analysis import Analysis
from pav_core.evaluation.curve import selector_kind
from pav_core.evaluation.envs.benchmarks import scene_id
from pav_core.evaluation.paired import horizon_pool, shuffled_sources
from pav_core.evaluation.statistics import pair
from pav_core.evaluation.view.pictures import Frame, spread
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.episode import EpisodeRecord

MAX_FRAMES = 12
"""Of one episode."""
MAX_TASKS_SHOWN = 6
_CAMERAS_SHOWN = 2


@dataclass(frozen=True)
class Timeline:
    record: EpisodeRecord
    """Without its boundaries, so that it is small enough to come back from a worker."""
    frames: tuple[Frame, ...]

    @classmethod
    def of(cls, record: EpisodeRecord) -> "Timeline":
        """Frames are those of the queries and the end, evenly thinned where there are too many."""
        steps = sorted({*(decision.step for decision in record.decisions), len(record.steps)})
        seen = [(step, one.images) for step in steps if (one := record.boundaries.get(step)) and one.images]
        frames = tuple(
            Frame.of(step, dict(islice(images.items(), _CAMERAS_SHOWN)))
            for step, images in spread(seen, MAX_FRAMES)
        )
        return cls(replace(record, boundaries={}), frames)


def choose_examples(analysis: Analysis) -> list[EpisodeResult]:
    """For each task, the first scene that the reference won and the first that it lost, by both selectors.

    The opponent is the most successful fixed horizon, or without one the most successful other selector.
    """
    examples: list[EpisodeResult] = []
    for results in list(by_task(analysis.episodes).values())[:MAX_TASKS_SHOWN]:
        groups = by_selector(results)
        own = groups.pop(analysis.reference, [])
        best = max(groups.values(), key=_opponent_rank, default=[])
        pairs = pair(own, best)
        won = [both for both in pairs if both[0].succeeded and not both[1].succeeded]
        lost = [both for both in pairs if both[1].succeeded and not both[0].succeeded]
        scenes = won[:1] + lost[:1] or pairs[:1]
        examples += [result for both in scenes for result in both] or own[:1] + best[:1]
    return examples


def replay_examples(runner: Runner, analysis: Analysis, seeds: Sequence[int]) -> list[Timeline]:
    """Simulate the chosen episodes again, this time keeping their pictures."""
    sources = shuffled_sources(list(by_selector(analysis.episodes)))
    jobs = []
    for example in choose_examples(analysis):
        groups = by_selector(by_task(analysis.episodes)[example.task])
        horizons = horizon_pool(groups[sources[example.selector]]) if example.selector in sources else ()
        seed = next(seed for seed in seeds if scene_id(example.task, seed) == example.scene)
        jobs.append(Job(example.task, example.selector, seed, images=True, horizons=horizons))
    return list(runner.map(_replay, jobs))


def _replay(worker: Worker, job: Job) -> Timeline:
    return Timeline.of(worker.run(job))


def _opponent_rank(results: Sequence[EpisodeResult]) -> tuple[bool, float]:
    return selector_kind(results[0].selector) == "fixed", sum(one.succeeded for one in results) / len(results)
