"""Giving a trained anchored verifier its cut and its alarm."""

import logging
from dataclasses import replace

import numpy as np

from pav_core.records.errors import PavError
from pav_core.rollouts.blocks import FEWEST_EPISODES, Blocks
from pav_core.verifier.anchored.recipe import AnchoredVerifier
from pav_core.verifier.dataset import Queries
from pav_core.verifier.monitor.alarm import Alarm
from pav_core.verifier.monitor.dynamics import DynamicsModel

_SAMPLED_QUERIES = 300
_MOST_FALSE_CUTS = 0.02
"""Of the checks, however little a cut would cost. A mishap stands far out, so more would catch few more."""
_log = logging.getLogger(__name__)


def add_watch(verifier: AnchoredVerifier, queries: Queries, blocks: Blocks | None) -> AnchoredVerifier:
    """With each part that its settings ask for. One that these episodes cannot give is left out, and told."""
    settings = verifier.recipe.settings
    if settings.extra_queries and not blocks:
        _log.warning(
            "The verifier will not cut: fewer than %d episodes show the scene both before and after a block. "
            "Record some that do; a Chooser needs `observe` after each action.",
            FEWEST_EPISODES,
        )
    elif settings.extra_queries and blocks:
        rng = np.random.default_rng([settings.seed, 1])
        dynamics = DynamicsModel.fit(blocks, _false_cuts(verifier, queries, rng), rng)
        card = verifier.card.model_copy(update={"watch_source": blocks.source})
        verifier = replace(verifier, card=card, dynamics=dynamics)
    if settings.false_alarms:
        try:
            alarm = Alarm.fit(queries, settings.false_alarms, np.random.default_rng([settings.seed, 2]))
            verifier = replace(verifier, alarm=alarm)
        except PavError as error:
            _log.warning("%s", error)
    return verifier


def _false_cuts(verifier: AnchoredVerifier, queries: Queries, rng: np.random.Generator) -> float:
    """The share of checks that may cut. A cut wastes the part of a query's prefix that it drops."""
    settings, stride = verifier.recipe.settings, queries.stride
    rows = rng.permutation(len(queries.step))[:_SAMPLED_QUERIES]
    tables = (verifier.model(queries.contexts[row], queries.chunks[row], queries.states[row]) for row in rows)
    horizons = np.array([table.horizons(settings.price)[0] for table in tables])
    wasted = [(1 - np.arange(stride, horizon, stride) / horizon).sum() for horizon in horizons]
    # Where horizons are long, the verifier will query less often than the recorded episodes did.
    per_query = np.average(wasted, weights=queries.horizon[rows] / horizons)
    return float(min(settings.extra_queries / max(per_query, 1e-9), _MOST_FALSE_CUTS))
