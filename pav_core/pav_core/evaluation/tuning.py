"""Choosing among a selector's settings, by one rule for PAV and its rivals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.evaluation.statistics import Summary, contest, summarise
from pav_core.records.errors import PavError
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.verdict import DEPLOY, TOLERANCE


@dataclass(frozen=True)
class Team:
    """Tasks that share a model and a baseline, and so are tuned together."""

    tasks: list[str]
    baseline: int
    """0 for none."""
    point_name: str
    points: list[float]
    """The operating points to try, with the stored one."""
    proven_point: float | None
    """The stored one, if its verdict is `deploy`."""

    def spec(self, point: float) -> str:
        return f"pav:{self.point_name}={point}"

    @property
    def proven(self) -> str | None:
        return None if self.proven_point is None else self.spec(self.proven_point)


def teams_of(verifier: TrainedVerifier, tasks: Iterable[str], baseline: int | None) -> list[Team]:
    """`baseline` serves the tasks that have none of their own."""
    members, teams = defaultdict(list), []
    for task in tasks:
        if not (rule := verifier.card.rule(task)) or rule.horizon:
            continue
        if baseline and rule.baseline not in (0, baseline):
            raise PavError(
                f"The verifier was made for the baseline fixed:{rule.baseline}, not fixed:{baseline}",
                "Leave out --baseline, or train again with this one",
            )
        members[rule.model, rule.baseline or baseline or 0].append((task, rule))
    for (model, horizon), both in members.items():
        first, rule = both[0]
        points = [*(point.value for point in verifier.operating_points(first)), rule.operating_point]
        proven = rule.operating_point if rule.verdict == DEPLOY else None
        name = verifier.models[model].operating_point_name
        teams.append(Team([task for task, _ in both], horizon, name, list(dict.fromkeys(points)), proven))
    if not teams:
        raise PavError(
            "The verifier has no operating point for these tasks",
            f"It has a model for: {', '.join(filter(verifier.model, verifier.card.tasks)) or 'no task'}",
        )
    return teams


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
        differences = contest(groups[best.selector], groups[summary.selector]).evidence.estimates
        return bool(differences.mean() <= differences.std() / np.sqrt(len(differences)))

    close = filter(keeps_up, summaries.values())
    return min(close, key=lambda summary: (summary.mean_queries, -summary.success_rate))


def choose_against_baseline(
    results: Sequence[EpisodeResult], baseline: str, proven: str | None, max_queries: float | None
) -> str | None:
    """The setting to store, of those that ran beside `baseline`; None if each is shown to be no use.

    A setting that these episodes prove comes first, and then one that was `proven` earlier. The best of
    several looks better than it is, so each is held to a share of the risk.
    """
    groups = by_selector(results)
    fixed = groups.pop(baseline)
    if max_queries is not None:
        return choose_selector([one for group in groups.values() for one in group], max_queries).selector
    contests = {name: contest(group, fixed, 1 / len(groups)) for name, group in groups.items()}
    hopeful = [name for name, one in contests.items() if not one.is_lost]
    close = [name for name in hopeful if contests[name].evidence.gain >= -TOLERANCE]
    won = [name for name, one in contests.items() if one.is_won]
    if not won and proven in close:
        return proven
    if not (pool := won or close or hopeful):
        return None
    return choose_selector([one for name in pool for one in groups[name]]).selector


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
