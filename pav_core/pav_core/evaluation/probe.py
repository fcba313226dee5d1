"""Before any verifier: which fixed horizon is best, and how much a perfect chooser could gain over it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.control.selectors.registry import fixed_horizon
from pav_core.evaluation.statistics import Comparison, Summary, compare, summarise
from pav_core.evaluation.workers.progress import episode_bar
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.episode import EpisodeRecord
from pav_core.verifier.verdict import TOLERANCE

FORESIGHT = "foresight"
_SWEEP_POINTS = 6
_FUTURES = 2
"""Run for each horizon that foresight considers."""
_CLEAR_ROOM = 0.1
_FEWEST_ROLLOUTS, _MOST_ROLLOUTS = 50, 1000


@dataclass(frozen=True)
class Room:
    """What a chooser achieves that may try each horizon in the simulator before it commits to one."""

    summary: Summary
    against_baseline: Comparison
    horizons_by_third: tuple[float, ...]
    """Its mean horizon over the steps of the first, middle and last third of an episode."""


@dataclass(frozen=True)
class Probe:
    sweep: list[Summary]
    baseline: int
    room: Room | None
    """None where the simulator cannot be rewound, or no scene was asked for."""
    rollouts_needed: int
    """For each task; 0 if no number is likely to help."""
    advice: str


def sweep_horizons(stride: int, chunk_length: int) -> list[int]:
    """From one block to the whole chunk, evenly in ratio."""
    spaced = np.geomspace(min(stride, chunk_length), chunk_length, _SWEEP_POINTS)
    return sorted({round(horizon) for horizon in spaced})


def best_fixed(results: Sequence[EpisodeResult]) -> str:
    """The most successful; of equals, the cheapest."""
    summaries = map(summarise, by_selector(results).values())
    return max(summaries, key=lambda one: (one.success_rate, -one.mean_queries)).selector


def measure_room(runner: Runner, swept: Sequence[EpisodeResult], jobs: Sequence[Job]) -> Room | None:
    """`jobs` name the scenes, with the baseline as their selector."""
    horizons = sorted(map(fixed_horizon, by_selector(swept)))
    results = []
    with episode_bar(len(jobs)) as bar:
        for result in runner.map(partial(_with_foresight, horizons), jobs):
            if result is None:
                return None
            results.append(result)
            bar.update()
    scenes = {(one.task, one.scene) for one in results}
    baseline = [one for one in by_selector(swept)[jobs[0].selector] if (one.task, one.scene) in scenes]
    by_step = [np.repeat(one.horizons, one.horizons)[: one.steps] for one in results if one.steps > 2]
    thirds = np.mean(
        [[part.mean() for part in np.array_split(steps, 3)] for steps in by_step] or [[0] * 3], 0
    )
    return Room(summarise(results), compare(results, baseline), tuple(map(float, thirds)))


def conclude_probe(swept: Sequence[EpisodeResult], room: Room | None) -> Probe:
    groups = by_selector(swept)
    sweep = sorted(map(summarise, groups.values()), key=lambda one: fixed_horizon(one.selector))
    best = summarise(groups[best_fixed(swept)])
    baseline, longest = fixed_horizon(best.selector), sweep[-1]
    if not best.successes:
        return Probe(sweep, baseline, room, 0, "No horizon ever succeeded: improve the policy first.")
    if longest.success_rate >= 1 - TOLERANCE:
        advice = "The cheapest horizon nearly always succeeds, so a verifier has nothing to add."
        return Probe(sweep, fixed_horizon(longest.selector), room, 0, advice)
    gain = room.against_baseline.success_difference if room else 0
    drop = best.success_rate - min(one.success_rate for one in sweep)
    # Exploration meets about half of either effect, and the labels must tell that from nothing.
    effect = max(gain, drop, 0.02) / 2
    variance = max(best.success_rate * (1 - best.success_rate), 0.05)
    needed = _FEWEST_ROLLOUTS * math.ceil(variance * (2 * 1.96 / effect) ** 2 / _FEWEST_ROLLOUTS)
    if room and _is_no_room(room, best):
        return Probe(sweep, baseline, room, 0, f"Even foresight gains little here: keep {best.selector}.")
    if needed > _MOST_ROLLOUTS:
        advice = "The horizon matters too little for a verifier to find out where: take a long fixed one."
        return Probe(sweep, baseline, room, 0, advice)
    hope = (
        "more success, or fewer queries" if gain >= _CLEAR_ROOM else "fewer queries, but hardly more success"
    )
    advice = (
        f"A verifier may bring {hope}: record about {needed} rollouts a task with --baseline {best.selector}."
    )
    return Probe(sweep, baseline, room, needed, advice)


def _is_no_room(room: Room, best: Summary) -> bool:
    """Foresight neither gains nor saves, or it saves only by clearly losing success."""
    against, saves = room.against_baseline, room.summary.mean_queries <= 0.75 * best.mean_queries
    return against.success_interval[1] < 0 or (against.success_difference < TOLERANCE and not saves)


def _with_foresight(horizons: Sequence[int], worker: Worker, job: Job) -> EpisodeResult | None:
    """At each query, the longest horizon whose futures succeed most often. None if a replay differs.

    A future runs the horizon and then the baseline, under other noise than the episode itself will meet. So
    it foresees all that the proposed chunk does, and nothing of later chunks.
    """
    baseline, script, record = fixed_horizon(job.selector), tuple[int, ...](), worker.run(job)
    if not _same(record, worker.run(job)):
        return None
    while len(script) < len(record.decisions):
        step, wins = record.decisions[len(script)].step, {}
        for horizon in reversed(horizons):
            futures = (
                worker.run(replace(job, script=(*script, horizon), reseed=(step, salt + 1)))
                for salt in range(_FUTURES)
            )
            wins[horizon] = sum(future.outcome == "success" for future in futures)
            if wins[horizon] == _FUTURES:
                break
        # Where every future fails there is nothing to go by, and no reason to leave the baseline.
        script += (max(wins, key=wins.__getitem__) if any(wins.values()) else baseline,)
        record = worker.run(replace(job, script=script))
    return replace(EpisodeResult.of(record), selector=FORESIGHT)


def _same(first: EpisodeRecord, second: EpisodeRecord) -> bool:
    pairs = zip(first.decisions, second.decisions, strict=False)
    return first.outcome == second.outcome and all(np.array_equal(a.actions, b.actions) for a, b in pairs)
