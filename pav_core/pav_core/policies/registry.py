"""Policies by name."""

from pav_core.errors import PavError
from pav_core.policies.base import Policy


def open_policy(spec: str) -> Policy:
    """Open `builtin`, or `builtin:FOLDER` for weights that `pav rebuild` wrote."""
    kind, _, argument = spec.partition(":")
    if kind == "builtin":
        from pav_core.policies.builtin.policy import BuiltinPolicy

        return BuiltinPolicy.load(argument or None)
    raise PavError(f"Unknown policy {spec!r}", "Use builtin")
