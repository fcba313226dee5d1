"""Policies by name. Each kind is imported only when it is used, since each needs other packages."""

from pathlib import Path

from pav_core.errors import PavError
from pav_core.policies.base import Policy
from pav_core.policies.client import RemoteBackend
from pav_core.policies.profile import load_profile
from pav_core.policies.profiled import ProfiledPolicy


def open_policy(spec: str, profile: str | Path | None = None) -> Policy:
    """Open `builtin`, `builtin:FOLDER` or `ws://HOST:PORT`.

    `profile` is the name of a shipped profile or the path of a file; empty means none.
    """
    kind, _, argument = spec.strip().partition(":")
    chosen = load_profile(profile) if profile else None
    if kind.lower() == "builtin":
        if chosen and chosen.digest:
            raise PavError("The built-in policy takes no profile", "Leave the profile out")
        from pav_core.policies.builtin.policy import BuiltinPolicy

        return BuiltinPolicy.load(argument or None)
    if kind.lower() in ("ws", "wss"):
        remote = RemoteBackend(spec.strip(), chosen)
        return ProfiledPolicy(remote, remote.profile)
    raise PavError(f"Unknown kind of policy {kind!r}", "Use builtin or ws://HOST:PORT")
