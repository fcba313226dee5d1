"""The entry points of `lerobot:` and `openpi:`. A framework is imported only when its kind is used."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pav_core.policies.backend import Backend
from pav_core.policies.base import Policy
from pav_core.records.errors import PavError

_INSTALL_LEROBOT = (
    "Install PAV into the environment that trained the policy, or on Python 3.12 run "
    "`pip install 'lerobot[pi,smolvla,diffusion,peft]'`"
)
_INSTALL_OPENPI = (
    "Install pav_core into openpi's environment, of September 2025 or later, and serve from there"
)


def open_lerobot(argument: str) -> Backend:
    folder = _checkpoint_folder(argument)
    with _importing("lerobot", _INSTALL_LEROBOT):
        from pav_core.serving.lerobot import open_checkpoint

    return open_checkpoint(folder)


def open_lerobot_policy(argument: str, tasks: Sequence[str] = ()) -> Policy:
    """The checkpoint on these Gymnasium tasks, with no profile."""
    folder = _checkpoint_folder(argument)
    with _importing("lerobot", _INSTALL_LEROBOT):
        from pav_core.serving.lerobot_gym import LeRobotGymPolicy

    return LeRobotGymPolicy(folder, tasks)


def open_openpi(argument: str) -> Backend:
    config, _, checkpoint = argument.partition(":")
    if not (config and checkpoint):
        raise PavError("The policy openpi: lacks its config or its checkpoint", "Write openpi:CONFIG:PATH")
    with _importing("openpi", _INSTALL_OPENPI):
        from pav_core.serving.openpi import OpenpiBackend

    return OpenpiBackend(config, os.path.expanduser(checkpoint))


def _checkpoint_folder(argument: str) -> Path:
    if not argument:
        raise PavError("The policy lerobot: lacks its checkpoint", "Write lerobot:PATH")
    return Path(argument).expanduser()


@contextmanager
def _importing(framework: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise PavError(f"Cannot import {framework}: {error}", remedy) from None
