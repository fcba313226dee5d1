"""Policies by name. Each kind is imported only when it is used, since each needs other packages."""

import os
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

_INSTALL = {
    "lerobot": "Run `pip install 'lerobot[pi,smolvla]'`, or with `diffusion`, in an environment of its own, "
    "and serve from there",
    "openpi": "Install pav_core into openpi's environment, of September 2025 or later, and serve from there",
}


def open_policy(spec: str, profile: str | Path | None = None) -> Policy:
    """Open `builtin[:FOLDER]`, `python:FILE:NAME`, `ws://HOST:PORT`, `lerobot:PATH` or `openpi:CONFIG:PATH`.

    `dinov2:` or `dinov2-cuda:` before any of them replaces its context with DINOv2's features.
    `profile` is the name of a shipped profile or the path of a file; empty means none.
    """
    kind, argument = _split(spec)
    if kind in ("dinov2", "dinov2-cuda"):
        from pav_core.policies.dinov2 import Dinov2Policy

        device = "cpu" if kind == "dinov2" else "cuda"
        return Dinov2Policy(open_policy(argument or "builtin", profile), device=device)
    chosen = load_profile(profile) if profile else None
    if _is_in_process(kind) and not (kind == "python" and chosen and chosen.digest):
        return _open_plugin(kind, argument, chosen)
    if kind in ("ws", "wss"):
        remote = RemoteBackend(f"{kind}:{argument}", chosen)
        with ExitStack() as unless_it_fits:
            unless_it_fits.callback(remote.close)
            policy = ProfiledPolicy(remote, remote.profile)
            unless_it_fits.pop_all()
        return policy
    return ProfiledPolicy(open_backend(spec, chosen), chosen or Profile())


def open_backend(spec: str, profile: Profile | None = None) -> Backend:
    """A model in this process, as `pav serve` needs it."""
    kind, argument = _split(spec)
    config, _, checkpoint = argument.partition(":")
    if _is_in_process(kind):
        from pav_core.serving.local import LocalBackend

        return LocalBackend(_open_plugin(kind, argument, profile), profile)
    try:
        if kind == "lerobot" and argument:
            from pav_core.serving.lerobot import open_lerobot

            return open_lerobot(Path(argument).expanduser())
        if kind == "openpi" and config and checkpoint:
            from pav_core.serving.openpi import OpenpiBackend

            return OpenpiBackend(config, os.path.expanduser(checkpoint))
    except ImportError as error:
        raise PavError(f"Cannot import {kind}: {error}", _INSTALL[kind]) from None
    raise PavError(
        f"{kind + ':...' if argument else kind!r} names no policy that can be loaded",
        "Use builtin, python:FILE:NAME, lerobot:PATH, openpi:CONFIG:PATH or, outside `pav serve`, "
        "ws://HOST:PORT",
    )


def _split(spec: str) -> tuple[str, str]:
    kind, _, argument = spec.strip().partition(":")
    return kind.lower(), argument


def _is_in_process(kind: str) -> bool:
    return kind == "python" or kind in plugins("policies")


def _open_plugin(kind: str, argument: str, profile: Profile | None) -> Policy:
    if kind == "python":
        return PythonPolicy(argument)
    if profile and profile.digest:
        raise PavError(f"The policy {kind} works with the default profile only", "Leave the profile out")
    policy: Policy = plugins("policies")[kind].load()(argument)
    return policy
