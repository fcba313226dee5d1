"""PAV: a predictive verifier that chooses how much of an action chunk to execute."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pav_core.control.broker import ActionChunkBroker
    from pav_core.control.chooser import Chooser
    from pav_core.control.chooser_episode import Episode
    from pav_core.policies.pooling import pool_prefix
    from pav_core.records.errors import AlarmStop, PavError
    from pav_core.verifier.paper.network import Verifier
    from pav_core.verifier.paper.rule import prefix_scores, select_horizon
    from pav_core.verifier.paper.scorer import Scorer

__all__ = [
    "ActionChunkBroker",
    "AlarmStop",
    "Chooser",
    "Episode",
    "PavError",
    "Scorer",
    "Verifier",
    "pool_prefix",
    "prefix_scores",
    "select_horizon",
]

# Imported on first use, so that a node or command with no network in it never loads torch.
_HOMES = {
    "ActionChunkBroker": "control.broker",
    "AlarmStop": "records.errors",
    "Chooser": "control.chooser",
    "Episode": "control.chooser_episode",
    "PavError": "records.errors",
    "Scorer": "verifier.paper.scorer",
    "Verifier": "verifier.paper.network",
    "pool_prefix": "policies.pooling",
    "prefix_scores": "verifier.paper.rule",
    "select_horizon": "verifier.paper.rule",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pav_core' has no attribute {name!r}")
    return getattr(import_module(f"pav_core.{_HOMES[name]}"), name)
