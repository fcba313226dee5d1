"""Summaries and comparisons of selectors' episodes.

A difference in success has the confidence sequence of `pav_core.control.confidence`, on which every verdict
rests. The other intervals only describe: they are ordinary ones at 95 %.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pav_core.control.confidence import Evidence, Interval
from pav_core.control.results import ALL_TASKS, EpisodeResult, by_task
from pav_core.control.verdict import Contest

SIGNIFICANCE = 0.05
Pairs = list[tuple[EpisodeResult, EpisodeResult]]


@dataclass(frozen=True)
class Summary:
    task: str
    selector: str
    episodes: int
    successes: int
    aborted: int
    """Among `episodes`, and not among `successes`."""
    success_rate: float
    success_interval: Interval
    mean_queries: float
    queries_interval: Interval | None
    mean_horizon: float
    """Over all queries, as in the paper."""
    mean_extra_calls: float
    mean_seconds_to_success: float | None
    idle_share: float


@dataclass(frozen=True)
class Comparison:
    """Differences are `selector` less `other`."""

    task: str
    selector: str
    other: str
    pairs: int
    """Scenes that both ran. 0 when they met different scenes, and were matched in the order of running."""
    unpaired: int
    """Episodes that were left out for lack of a partner."""
    only_selector: int
    """Pairs in which `selector` succeeded and `other` did not."""
    only_other: int
    success_difference: float
    success_interval: Interval
    queries_difference: float
    queries_interval: Interval | None


def summarise(results: Sequence[EpisodeResult]) -> Summary:
    """Of one selector's episodes: Wilson's interval for success, and Student's for queries."""
    successes = sum(result.succeeded for result in results)
    queries = [result.queries for result in results]
    completions = [result.seconds for result in results if result.succeeded]
    seconds = sum(result.seconds for result in results)
    return Summary(
        task=task_of(results),
        selector=results[0].selector,
        episodes=len(results),
        successes=successes,
        aborted=sum(result.aborted for result in results),
        success_rate=successes / len(results),
        success_interval=_wilson(successes, len(results)),
        mean_queries=float(np.mean(queries)),
        queries_interval=student_interval(queries),
        mean_horizon=sum(sum(result.horizons) for result in results) / max(1, sum(queries)),
        mean_extra_calls=float(np.mean([result.extra_calls for result in results])),
        mean_seconds_to_success=float(np.mean(completions)) if completions else None,
        idle_share=sum(result.idle_seconds for result in results) / seconds if seconds else 0.0,
    )


def compare(
    first: Sequence[EpisodeResult], second: Sequence[EpisodeResult], stake: float = 1.0
) -> Comparison:
    """`stake` is 1 / K for one of K comparisons whose intervals are to hold together."""
    matches, on_same_scenes = _matched(first, second)
    evidence = contest(first, second, stake).evidence
    queries = [one.queries - other.queries for one, other in matches]
    return Comparison(
        task=task_of([*first, *second]),
        selector=first[0].selector,
        other=second[0].selector,
        pairs=len(matches) * on_same_scenes,
        unpaired=len(first) + len(second) - 2 * len(matches),
        only_selector=int(np.sum(evidence.estimates > 0)),
        only_other=int(np.sum(evidence.estimates < 0)),
        success_difference=evidence.gain,
        success_interval=evidence.interval(),
        queries_difference=float(np.mean(queries or [0])),
        queries_interval=student_interval(queries),
    )


def contest(own: Sequence[EpisodeResult], baseline: Sequence[EpisodeResult], stake: float = 1.0) -> Contest:
    matches, _ = _matched(own, baseline)
    differences = [one.succeeded - other.succeeded for one, other in matches]
    queries, baseline_queries = (sum(both[side].queries for both in matches) for side in (0, 1))
    successes = sum(one.succeeded for one, _ in matches)
    return Contest(Evidence.of_pairs(differences, stake), queries / max(baseline_queries, 1), successes)


def pair(first: Sequence[EpisodeResult], second: Sequence[EpisodeResult]) -> Pairs:
    """Episodes of the same task and scene. Repeats of a scene pair up in order."""
    waiting: dict[tuple[str, str], list[EpisodeResult]] = {}
    for result in reversed(second):
        waiting.setdefault((result.task, result.scene), []).append(result)
    return [
        (result, partners.pop())
        for result in first
        if result.scene and (partners := waiting.get((result.task, result.scene)))
    ]


def task_of(results: Sequence[EpisodeResult]) -> str:
    return results[0].task if len({result.task for result in results}) == 1 else ALL_TASKS


def _wilson(successes: int, episodes: int) -> Interval:
    interval = stats.binomtest(successes, episodes).proportion_ci(1 - SIGNIFICANCE, method="wilson")
    return float(interval.low), float(interval.high)


def student_interval(values: Sequence[float]) -> Interval | None:
    """Of the mean; None for fewer than two values."""
    if len(values) < 2:
        return None
    mean, error = float(np.mean(values)), float(stats.sem(values))
    low, high = stats.t.interval(1 - SIGNIFICANCE, len(values) - 1, mean, error) if error else (mean, mean)
    return float(low), float(high)


def _matched(first: Sequence[EpisodeResult], second: Sequence[EpisodeResult]) -> tuple[Pairs, bool]:
    """By scene if at least half of each have a partner, which is then said, and else in order of running.

    Tasks take turns, so that every stretch of the sequence holds the same mixture of them.
    """
    pairs = pair(first, second)
    if not (on_same_scenes := 2 * len(pairs) >= max(len(first), len(second))):
        others = by_task(second)
        pairs = [
            both
            for task, own in by_task(first).items()
            for both in zip(own, others.get(task, ()), strict=False)
        ]
    counts, turns = Counter[str](), []
    for one, _ in pairs:
        counts[one.task] += 1
        turns.append(counts[one.task])
    return [pairs[index] for index in np.argsort(turns, kind="stable")], on_same_scenes
