"""Policies by name. Each kind is imported only when it is used, since each needs other packages.

Kinds come from two groups of entry points. One of `pav.policies` takes PAV's own observations. One of
`pav.backends` is a model with keys and units of its own, which a profile describes. A kind that is in both
needs no profile on Gymnasium tasks.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pav_core.policies.backend import Backend
from pav_core.policies.base import Policy
from pav_core.policies.client import RemoteBackend
from pav_core.policies.profile import Profile, load_profile
from pav_core.policies.profiled import ProfiledPolicy
from pav_core.policies.python_callable import PythonPolicy
from pav_core.records.errors import PavError
from pav_core.records.plugins import plugins


def open_policy(spec: str, profile: str | Path | None = None, *, tasks: Sequence[str] = ()) -> Policy:
    """Open `builtin[:FOLDER]`, `python:FILE:NAME`, `ws://HOST:PORT`, `lerobot:PATH` or `openpi:CONFIG:PATH`.

    `dinov2:` or `dinov2-cuda:` before any of them replaces its context with DINOv2's features.
    `profile` is the name of a shipped profile or the path of a file; empty means none.
    `tasks` are the simulated tasks that it will run, if any.
    """
    kind, argument = _split(spec)
    if kind in ("dinov2", "dinov2-cuda"):
        from pav_core.policies.dinov2 import Dinov2Policy

        device = "cpu" if kind == "dinov2" else "cuda"
        return Dinov2Policy(open_policy(argument or "builtin", profile, tasks=tasks), device=device)
    chosen = load_profile(profile) if profile else None
    if kind in ("ws", "wss"):
        remote = RemoteBackend(f"{kind}:{argument}", chosen)
        with ExitStack() as unless_it_fits:
            unless_it_fits.callback(remote.close)
            policy: Policy = ProfiledPolicy(remote, remote.profile)
            unless_it_fits.pop_all()
        return policy
    if kind in plugins("backends"):
        is_on_gym = tasks and all(task.startswith("gym:") for task in tasks)
        if is_on_gym and not chosen and kind in plugins("policies"):
            policy = plugins("policies")[kind].load()(argument, tasks)
            return policy
    elif not (kind == "python" and chosen and chosen.digest):
        return _open_in_process(kind, argument, chosen)
    return ProfiledPolicy(open_backend(spec, chosen), chosen or Profile())


def open_backend(spec: str, profile: Profile | None = None) -> Backend:
    """A model in this process, as `pav serve` needs it."""
    kind, argument = _split(spec)
    if kind in plugins("backends"):
        backend: Backend = plugins("backends")[kind].load()(argument)
        return backend
    from pav_core.policies.local import LocalBackend

    return LocalBackend(_open_in_process(kind, argument, profile), profile)


def _split(spec: str) -> tuple[str, str]:
    kind, _, argument = spec.strip().partition(":")
    return kind.lower(), argument


def _open_in_process(kind: str, argument: str, profile: Profile | None) -> Policy:
    if kind == "python":
        return PythonPolicy(argument)
    if kind not in plugins("policies"):
        raise PavError(
            f"{kind + ':...' if argument else kind!r} names no policy that can be loaded",
            "Use builtin, python:FILE:NAME, lerobot:PATH, openpi:CONFIG:PATH or, outside `pav serve`, "
            "ws://HOST:PORT",
        )
    if profile and profile.digest:
        raise PavError(f"The policy {kind} works with the default profile only", "Leave the profile out")
    policy: Policy = plugins("policies")[kind].load()(argument)
    return policy
