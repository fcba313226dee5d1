"""Intervals and tests for success and queries. Every interval is at 95 %, and every test two-sided."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np
from scipy import stats

from pav_core.control.results import ALL_TASKS, EpisodeResult

SIGNIFICANCE = 0.05
Interval = tuple[float, float]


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
    """Scenes that both ran. 0 when the episodes were compared as independent groups."""
    unpaired: int
    """Episodes without a partner. A paired comparison leaves them out."""
    only_selector: int
    """Pairs in which `selector` succeeded and `other` did not."""
    only_other: int
    success_difference: float
    success_interval: Interval
    p_value: float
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


def compare(first: Sequence[EpisodeResult], second: Sequence[EpisodeResult]) -> Comparison:
    """Compare two selectors' episodes: in pairs when at least half of each have a partner, else as groups.

    Pairs get McNemar's exact test and groups Fisher's. The interval for success is Newcombe's (Statistics in
    Medicine 17, 1998), and that for queries Student's or Welch's.
    """
    names = task_of([*first, *second]), first[0].selector, second[0].selector
    episodes = len(first) + len(second)
    pairs = pair(first, second)
    if 2 * len(pairs) < max(len(first), len(second)):
        pairs = []
    if pairs:
        first, second = [one for one, _ in pairs], [other for _, other in pairs]
    wins = [sum(result.succeeded for result in group) for group in (first, second)]
    queries = [np.array([result.queries for result in group]) for group in (first, second)]
    only_first = sum(one.succeeded and not other.succeeded for one, other in pairs)
    only_second = sum(other.succeeded and not one.succeeded for one, other in pairs)
    if pairs:
        discordant = only_first + only_second
        p_value = stats.binomtest(only_first, discordant).pvalue if discordant else 1.0
        correlation = _phi(wins[0] - only_first, only_first, only_second, len(pairs) - wins[0] - only_second)
        queries_interval = student_interval(list(queries[0] - queries[1]))
    else:
        p_value = stats.fisher_exact([wins, [len(first) - wins[0], len(second) - wins[1]]]).pvalue
        correlation = 0.0
        queries_interval = _welch(list(queries[0]), list(queries[1]))
    return Comparison(
        *names,
        pairs=len(pairs),
        unpaired=episodes - 2 * len(pairs),
        only_selector=only_first,
        only_other=only_second,
        success_difference=wins[0] / len(first) - wins[1] / len(second),
        success_interval=_newcombe(wins[0], len(first), wins[1], len(second), correlation),
        p_value=float(p_value),
        queries_difference=float(queries[0].mean() - queries[1].mean()),
        queries_interval=queries_interval,
    )


def pair(
    first: Sequence[EpisodeResult], second: Sequence[EpisodeResult]
) -> list[tuple[EpisodeResult, EpisodeResult]]:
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


def _newcombe(wins_a: int, count_a: int, wins_b: int, count_b: int, correlation: float) -> Interval:
    a, b = wins_a / count_a, wins_b / count_b
    (low_a, high_a), (low_b, high_b) = _wilson(wins_a, count_a), _wilson(wins_b, count_b)

    def reach(x: float, y: float) -> float:
        return sqrt(max(0, x**2 - 2 * correlation * x * y + y**2))

    return a - b - reach(a - low_a, high_b - b), a - b + reach(high_a - a, b - low_b)


def _phi(both: int, only_first: int, only_second: int, neither: int) -> float:
    """The correlation within pairs, with Newcombe's continuity correction."""
    margins = (both + only_first) * (only_second + neither) * (both + only_second) * (only_first + neither)
    excess = both * neither - only_first * only_second
    corrected = max(0, excess - (both + only_first + only_second + neither) / 2) if excess > 0 else excess
    return corrected / sqrt(margins) if margins else 0.0


def student_interval(values: Sequence[float]) -> Interval | None:
    """Of the mean; None for fewer than two values."""
    if len(values) < 2:
        return None
    return _around(float(np.mean(values)), _standard_error(values), len(values) - 1)


def _welch(first: Sequence[float], second: Sequence[float]) -> Interval | None:
    if min(len(first), len(second)) < 2:
        return None
    errors = _standard_error(first), _standard_error(second)
    error = hypot(*errors)
    spread = errors[0] ** 4 / (len(first) - 1) + errors[1] ** 4 / (len(second) - 1)
    return _around(float(np.mean(first) - np.mean(second)), error, error**4 / spread if spread else 1)


def _standard_error(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1)) / sqrt(len(values))


def _around(mean: float, error: float, degrees_of_freedom: float) -> Interval:
    reach = error * float(stats.t.ppf(1 - SIGNIFICANCE / 2, degrees_of_freedom))
    return mean - reach, mean + reach
