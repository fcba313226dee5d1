"""Choosing among a selector's settings, by one rule for PAV and its rivals."""

from collections.abc import Mapping, Sequence

from pav_core.evaluation.statistics import Summary, compare, summarise
from pav_core.records.errors import PavError
from pav_core.workers.results import EpisodeResult, by_selector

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
