"""The few operating points of a model that give clearly different horizons, for any recipe."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pav_core.records.arrays import Indices
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.verifier.card import OperatingPoint
from pav_core.verifier.dataset import Queries, QuerySample
from pav_core.verifier.interface import Model
from pav_core.verifier.usable import UnusableEpisode

_MOST_POINTS = 6
_DISTINCT = 1.08
"""The least ratio between the mean horizons of two points."""
_SAMPLED_NUMBERS, _SAMPLED_QUERIES = 1_000_000, 150


class TaskSamples(defaultdict[str, QuerySample]):
    """A small sample of each task's queries."""

    def __init__(self) -> None:
        super().__init__(lambda: QuerySample(_SAMPLED_NUMBERS))

    def add(self, record: EpisodeRecord) -> None:
        with suppress(UnusableEpisode):
            self[record.info.task].add(record)


def sample_by_task(records: Iterable[EpisodeRecord]) -> TaskSamples:
    samples = TaskSamples()
    for record in records:
        samples.add(record)
    return samples


def score_rows(model: Model, queries: Queries, rows: Indices) -> list[Any]:
    """The scorer's outputs at some of one task's recorded queries."""
    score, task = model.scorer(), queries.infos[0].task
    try:
        return [score(queries.contexts[row], queries.chunks[row], queries.states[row], task) for row in rows]
    except ValueError as error:
        raise PavError(
            f"The verifier cannot score a recorded query: {error}",
            "Give episodes like those it was trained on",
        ) from None


def distinct_points(model: Model, queries: Queries, recommended: float) -> list[OperatingPoint]:
    """From cautious to bold, evenly spaced in the logarithm of the mean horizon on one task's `queries`.

    `recommended` is among them if it is among the model's `sweep`.
    """
    rows = np.random.default_rng(0).permutation(len(queries.step))[:_SAMPLED_QUERIES]
    outputs, steps = score_rows(model, queries, rows), queries.executed[rows]

    def mean_horizon(value: float) -> float:
        """Each recorded query stands for the steps after it, which take steps / horizon queries."""
        horizons = [model.choose(one, model.card.stride, value).horizon for one in outputs]
        return round(float(steps.sum() / (steps / horizons).sum()), 1)

    horizons = {float(value): mean_horizon(value) for value in model.sweep(outputs)}
    chosen = _spread_out(horizons, [recommended] if recommended in horizons else [])
    return [OperatingPoint(value, horizons[value]) for value in sorted(chosen, key=horizons.__getitem__)]


def _spread_out(horizons: dict[float, float], first: Sequence[float]) -> list[float]:
    """Adds the value whose horizon is farthest from those of the chosen ones, while that is distinct."""
    chosen = list(first) or sorted(horizons, key=horizons.__getitem__)[:1]

    def ratio(value: float) -> float:
        return min(max(horizons[value] / horizons[one], horizons[one] / horizons[value]) for one in chosen)

    while 0 < len(chosen) < _MOST_POINTS and ratio(farthest := max(horizons, key=ratio)) >= _DISTINCT:
        chosen.append(farthest)
    return chosen
