"""A sweep of fixed horizons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.control.selectors.registry import fixed_horizon
from pav_core.evaluation.statistics import Summary, summarise

_SWEEP_POINTS = 6


@dataclass(frozen=True)
class Probe:
    sweep: list[Summary]
    baseline: str
    """The horizon that succeeded most often; of equals, the cheapest."""
    advice: str


def sweep_horizons(stride: int, chunk_length: int) -> list[int]:
    """From one block to the whole chunk, evenly in ratio."""
    spaced = np.geomspace(min(stride, chunk_length), chunk_length, _SWEEP_POINTS)
    return sorted({round(horizon) for horizon in spaced})


def conclude_probe(swept: Sequence[EpisodeResult]) -> Probe:
    sweep = sorted(map(summarise, by_selector(swept).values()), key=lambda one: fixed_horizon(one.selector))
    best = max(sweep, key=lambda one: (one.success_rate, -one.mean_queries))
    if not best.successes:
        return Probe(sweep, best.selector, "No horizon ever succeeded: improve the policy first.")
    advice = (
        "It did best on these scenes, which may be luck. "
        f"To look further and get a verdict, run `pav learn --baseline {best.selector}`."
    )
    return Probe(sweep, best.selector, advice)
