"""Choosing among a selector's settings, by one rule for PAV and its rivals."""

from collections.abc import Mapping, Sequence

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.evaluation.statistics import Summary, compare, summarise
from pav_core.records.errors import PavError
from pav_core.verifier.verdict import TOLERANCE

_STANDARD_ERRORS_IN_INTERVAL = 2 * 1.96


def choose_selector(results: Sequence[EpisodeResult], max_queries: float | None = None) -> Summary:
    """With a budget, the most success within it. Without, the fewest queries not clearly below the best.

    "Clearly" is by more than one standard error of the difference. A significance test would be too lenient
    here: on a few dozen episodes it lets a loss of ten points pass.
    """
    groups = by_selector(results)
    summaries = {name: summarise(group) for name, group in groups.items()}
    if max_queries is not None:
        queries = {name: summary.mean_queries for name, summary in summaries.items()}
        summaries = {name: summaries[name] for name in within_budget(queries, max_queries)}
    best = max(summaries.values(), key=lambda summary: (summary.success_rate, -summary.mean_queries))
    if max_queries is not None:
        return best

    def keeps_up(summary: Summary) -> bool:
        comparison = compare(groups[best.selector], groups[summary.selector])
        low, high = comparison.success_interval
        return comparison.success_difference <= (high - low) / _STANDARD_ERRORS_IN_INTERVAL

    close = filter(keeps_up, summaries.values())
    return min(close, key=lambda summary: (summary.mean_queries, -summary.success_rate))


def choose_against_baseline(
    results: Sequence[EpisodeResult], baseline: str, own: str, fallback: str | None, max_queries: float | None
) -> str:
    """The setting to store, of those that ran beside `baseline`. `own` is the one that is stored now.

    The best of several settings looks better than it is, so another replaces `own` only if it is shown to be
    as good as the baseline. If `own` falls behind too, `fallback` chooses as the baseline does.
    """
    groups = by_selector(results)
    fixed = groups.pop(baseline)
    tried = [result for group in groups.values() for result in group]
    if max_queries is not None:
        return choose_selector(tried, max_queries).selector
    changes = {name: compare(group, fixed) for name, group in groups.items()}
    if better := [name for name, change in changes.items() if change.success_interval[0] > 0]:
        return choose_selector([result for name in better for result in groups[name]]).selector
    if as_good := [name for name, change in changes.items() if change.success_interval[0] > -TOLERANCE]:
        cheapest = min(as_good, key=lambda name: changes[name].queries_difference)
        if own not in changes or changes[cheapest].queries_difference < changes[own].queries_difference:
            return cheapest
    if own in changes and changes[own].success_difference >= -TOLERANCE:
        return own
    if as_good:
        return cheapest
    return fallback or choose_selector(tried).selector


def within_budget(queries: Mapping[str, float], max_queries: float) -> list[str]:
    """Of the selectors, given with their mean queries, those that fit; at least one."""
    fitting = [name for name, mean in queries.items() if mean <= max_queries]
    if not fitting:
        cheapest = min(queries, key=queries.__getitem__)
        raise PavError(
            f"No setting stays within {max_queries:g} queries an episode: "
            f"the cheapest, {cheapest}, takes {queries[cheapest]:.2f}",
            "Raise --max-queries",
        )
    return fitting
