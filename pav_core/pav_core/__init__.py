"""PAV: a predictive verifier that chooses how much of an action chunk to execute."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pav_core.control.broker import ActionChunkBroker
    from pav_core.control.chooser import Chooser
    from pav_core.policies.pooling import pool_prefix
    from pav_core.records.errors import AlarmStop, PavError
    from pav_core.verifier.network import Verifier
    from pav_core.verifier.rule import prefix_scores, select_horizon
    from pav_core.verifier.scorer import Scorer

__all__ = [
    "ActionChunkBroker",
    "AlarmStop",
    "Chooser",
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
    "PavError": "records.errors",
    "Scorer": "verifier.scorer",
    "Verifier": "verifier.network",
    "pool_prefix": "policies.pooling",
    "prefix_scores": "verifier.rule",
    "select_horizon": "verifier.rule",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pav_core' has no attribute {name!r}")
    return getattr(import_module(f"pav_core.{_HOMES[name]}"), name)
