"""Single episodes as the report shows them: where each chunk was cut, and what the cameras saw there."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from matplotlib.image import imsave

from pav_core.control.results import EpisodeResult, by_selector, by_task
from pav_core.evaluation.analysis import Analysis
from pav_core.evaluation.curve import selector_kind
from pav_core.evaluation.envs.benchmarks import scene_id
from pav_core.evaluation.paired import horizon_pool, shuffled_sources
from pav_core.evaluation.statistics import pair
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.episode import Boundary, EpisodeRecord

MAX_FRAMES = 12
"""Of one episode."""
MAX_TASKS_SHOWN = 6
_CAMERAS_SHOWN = ("front", "wrist")


@dataclass(frozen=True)
class Frame:
    step: int
    horizon: int | None
    """Chosen at this step; None at the episode's end."""
    jpeg: bytes


@dataclass(frozen=True)
class Timeline:
    result: EpisodeResult
    instruction: str
    query_steps: tuple[int, ...]
    frames: tuple[Frame, ...]

    @classmethod
    def of(cls, record: EpisodeRecord) -> "Timeline":
        """Frames come from the record's boundary images, evenly thinned where there are too many."""
        horizons = {decision.step: int(decision.choice.horizon) for decision in record.decisions}
        cuts = [record.boundaries.get(step) for step in sorted({*horizons, len(record.steps)})]
        seen = [boundary for boundary in cuts if boundary and boundary.images]
        shown = [
            seen[index] for index in np.linspace(0, len(seen) - 1, min(len(seen), MAX_FRAMES), dtype=int)
        ]
        frames = tuple(
            Frame(boundary.step, horizons.get(boundary.step), _jpeg(boundary)) for boundary in shown
        )
        return cls(EpisodeResult.of(record), record.info.instruction, tuple(horizons), frames)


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


def _jpeg(boundary: Boundary) -> bytes:
    assert boundary.images
    views = [boundary.images[name] for name in _CAMERAS_SHOWN if name in boundary.images]
    file = BytesIO()
    imsave(file, np.vstack(views or list(boundary.images.values())[:1]), format="jpeg")
    return file.getvalue()
