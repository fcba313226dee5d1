"""What a verifier has learnt for the cut and the alarm."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pav_core.records.errors import PavError
from pav_core.verifier.card import Card
from pav_core.verifier.dataset import Queries
from pav_core.verifier.monitor.alarm import Alarm
from pav_core.verifier.monitor.dynamics import FEWEST_EPISODES, Blocks, DynamicsModel
from pav_core.verifier.named_arrays import flatten, unflatten

_SAMPLED_QUERIES = 100
_MOST_FALSE_CUTS = 0.02
"""Of the checks, however little a cut would cost. A mishap stands far out, so more would catch few more."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Monitor:
    dynamics: DynamicsModel | None = None
    """For the cut."""
    alarm: Alarm | None = None
    false_alarms: float = 0.0
    """The share of successes that may raise the alarm, unless a selector gives another."""

    @classmethod
    def fit(
        cls,
        queries: Queries,
        blocks: Blocks | None,
        horizon_at: Callable[[int], int],
        extra_queries: float,
        false_alarms: float,
        seed: int,
    ) -> "Monitor":
        """A part with a rate of 0 is left out. So is one that these episodes cannot give, with a warning.

        `horizon_at` gives the horizon that the verifier will choose at a row of `queries`.
        """
        dynamics, alarm, task = None, None, queries.infos[0].task
        if extra_queries and blocks:
            rng = np.random.default_rng([seed, 1])
            rows = rng.permutation(len(queries.step))[:_SAMPLED_QUERIES]
            horizons, stride = np.array([horizon_at(row) for row in rows]), blocks.actions.shape[1]
            # A cut wastes the part of a query's prefix that it drops.
            wasted = [(1 - np.arange(stride, horizon, stride) / horizon).sum() for horizon in horizons]
            per_query = max(np.average(wasted, weights=queries.horizon[rows] / horizons), 1e-9)
            dynamics = DynamicsModel.fit(blocks, min(extra_queries / per_query, _MOST_FALSE_CUTS), rng)
        elif extra_queries:
            _log.warning(
                "%s: the verifier will not cut, because fewer than %d episodes show the scene both before "
                "and after a block. Record some that do; a Chooser needs `observe` after each action.",
                task,
                FEWEST_EPISODES,
            )
        if false_alarms:
            try:
                alarm = Alarm.fit(queries, false_alarms, np.random.default_rng([seed, 2]))
            except PavError as error:
                _log.warning("%s: %s", task, error)
        return cls(dynamics, alarm, false_alarms)

    @classmethod
    def load(cls, arrays: Mapping[str, NDArray[Any]], card: Card, false_alarms: float) -> "Monitor":
        """Raises KeyError for a missing array."""
        # Format 2 checked after each of the card's blocks, and had another name for the alarm's weights.
        known = {"cut.stride": np.array(card.stride), **arrays}
        if "alarm.sign_weights" in arrays:
            known["alarm.failure_weights"] = arrays["alarm.sign_weights"]
        dynamics = unflatten(DynamicsModel, known, "cut.") if card.watch_source else None
        alarm = unflatten(Alarm, known, "alarm.") if false_alarms and "alarm.scores" in arrays else None
        return cls(dynamics, alarm, false_alarms)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return flatten(self.dynamics, "cut.") | flatten(self.alarm, "alarm.")
