"""The fixed-horizon curve: what a constant horizon would give for the same number of queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pav_core.control.choosing import plain_horizon
from pav_core.control.confidence import Interval
from pav_core.control.results import EpisodeResult
from pav_core.evaluation.statistics import SIGNIFICANCE, task_of

_RESAMPLES = 1000
_FEWEST_EPISODES = 20
"""Below this a bootstrap interval is far too narrow."""


@dataclass(frozen=True)
class CurveGain:
    task: str
    selector: str
    success_difference: float
    """The selector's success less the curve's, at the selector's mean queries."""
    success_interval: Interval


def selector_kind(selector: str) -> str:
    """`fixed` for `fixed:10`."""
    return selector.partition(":")[0].strip().lower()


def gain_over_curve(groups: Mapping[str, Sequence[EpisodeResult]], selector: str) -> CurveGain | None:
    """None without enough episodes, or without fixed horizons at both fewer and more queries.

    The curve joins the fixed horizons by straight lines. The interval is a seeded percentile bootstrap, over
    whole scenes when every selector ran the same ones.
    """
    names = [selector, *(name for name in groups if plain_horizon(name))]
    ordered = [sorted(groups[name], key=lambda result: (result.task, result.scene)) for name in names]
    values = [np.array([(result.queries, result.succeeded) for result in group]) for group in ordered]
    means = np.array([value.mean(axis=0) for value in values])
    if len(names) < 3 or min(map(len, ordered)) < _FEWEST_EPISODES:
        return None
    if not means[1:, 0].min() <= means[0, 0] <= means[1:, 0].max():
        return None
    scenes = [[(result.task, result.scene) for result in group] for group in ordered]
    paired = all(other == scenes[0] for other in scenes) and all(scene for _, scene in scenes[0])
    rng = np.random.default_rng(0)
    gains = []
    for _ in range(_RESAMPLES):
        draws = [rng.integers(len(value), size=len(value)) for value in values[: 1 if paired else None]]
        gains.append(
            _gain(np.array([value[draws[i % len(draws)]].mean(0) for i, value in enumerate(values)]))
        )
    low, high = np.quantile(gains, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
    return CurveGain(task_of(ordered[0]), selector, _gain(means), (float(low), float(high)))


def mixture(queries: float, fixed_queries: np.ndarray) -> np.ndarray:
    """The share of each fixed horizon in the mixture of two neighbours that takes `queries`."""
    order = np.argsort(fixed_queries)
    return np.array([np.interp(queries, fixed_queries[order], order == one) for one in range(len(order))])


def _gain(points: np.ndarray) -> float:
    """(1 + fixed horizons, 2) of queries and success, the selector's first."""
    return float(points[0, 1] - mixture(points[0, 0], points[1:, 0]) @ points[1:, 1])
