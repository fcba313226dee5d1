"""A function in the user's own file as the policy: `python:FILE:NAME`."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.fingerprint import fingerprint
from pav_core.policies.replies import SIGNALS, read_numbers, read_reply
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.files import digest
from pav_core.records.observation import Observation
from pav_core.records.plugins import import_from, tell_exception
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal

NATIVE = "native"
"""The action space of a policy whose actions go to its environment as they are."""


class PythonPolicy(Policy):
    """The function takes the environment's own observation, and a `seed` if it has that keyword.

    Where there is no such observation, as on the Franka, it takes a dict of `images`, `state` and
    `instruction`. A `fingerprint` attribute on the function or its module replaces the one that PAV finds.
    """

    def __init__(self, argument: str) -> None:
        """`argument` is FILE:NAME."""
        file_name, _, name = (part.strip() for part in argument.rpartition(":"))
        if not (file_name and name):
            raise PavError(
                f"python:{argument:.200} does not name both a file and a function",
                "Write python:FILE:NAME, as in python:policy.py:act",
            )
        file = Path(file_name).expanduser().resolve()
        module = _import_file(file)
        self._function = _find_callable(module, name, file)
        self._takes_seed = _takes_seed(self._function)
        self._context_width: int | None = None
        own = getattr(self._function, "fingerprint", None) or getattr(module, "fingerprint", None)
        variables = [value for key, value in vars(module).items() if not key.startswith("__")]
        self.info = PolicyInfo(
            name=f"python:{file.name}:{name}",
            fingerprint=own if isinstance(own, str) else fingerprint(file, name, variables),
            signals=frozenset({"samples"}),
        )

    def try_out(self, observation: Observation) -> Proposal:
        """Make one query, and fill in `info` from the reply. A function declares no sizes or signals."""
        proposal = self.propose(observation, seed=0)
        self.info = replace(
            self.info,
            signals=self.info.signals | {name for name in SIGNALS if getattr(proposal, name) is not None},
            context_dim=self._context_width or 0,
            chunk_length=len(proposal.actions),
            cameras=tuple(observation.images),
        )
        return proposal

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        proposal = self._call(observation, seed)
        if needs.samples:
            seeds = np.random.SeedSequence(seed).generate_state(needs.samples).tolist()
            samples = [self._call(observation, one).actions for one in seeds]
            proposal = replace(proposal, samples=read_numbers(samples, "samples"))
        return proposal

    def encode(self, observation: Observation) -> Floats:
        if (context := self.propose(observation, seed=0).context) is None:
            raise PavError(f"Policy {self.info.name} gives no context", "Return one beside the `actions`")
        return context

    def _call(self, observation: Observation, seed: int | None) -> Proposal:
        seen = observation.raw
        if seen is None:
            seen = {key: getattr(observation, key) for key in ("images", "state", "instruction")}
            seen["state"] = observation.state.copy()
        try:
            reply = self._function(seen, seed=seed) if self._takes_seed else self._function(seen)
        except (Exception, SystemExit) as error:
            raise PavError(
                f"Policy {self.info.name} raised {tell_exception(error)}",
                "Mend the function, which gets the environment's own observation as its one argument",
            ) from error
        proposal = read_reply(reply)
        width = 0 if proposal.context is None else len(proposal.context)
        if self._context_width not in (None, width):
            raise PavError(
                f"The context of {self.info.name} has changed its size from {self._context_width} to {width}",
                "Return a context of one size with every chunk, or never",
            )
        self._context_width = width
        return proposal


def _import_file(file: Path) -> ModuleType:
    if file.suffix != ".py" or not file.is_file():
        raise PavError(f"There is no Python file {file}", "Check the path in python:FILE:NAME")
    import_from(Path.cwd())
    import_from(file.parent)
    try:
        return _load(file)
    except (Exception, SystemExit) as error:
        raise PavError(
            f"Cannot import {file}: {tell_exception(error)}",
            "Mend the file, or install what it imports into the environment that runs `pav`",
        ) from error


def _load(file: Path) -> ModuleType:
    """Import it under its usual name if it has one, so that a task in the same file shares the module."""
    if file.is_relative_to(Path.cwd()):
        parts = file.relative_to(Path.cwd()).with_suffix("").parts
        if all(map(str.isidentifier, parts)) and _is_in(parts[0], Path.cwd()):
            return import_module(".".join(parts))
    spec = spec_from_file_location(f"pav_policy_{digest(str(file))[:8]}", file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_in(top_name: str, folder: Path) -> bool:
    """Whether that name imports from `folder`, and not from a library or another folder."""
    try:
        spec = find_spec(top_name)
    except ValueError:
        return False
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(place and Path(place).parent == folder for place in places)


def _find_callable(module: ModuleType, name: str, file: Path) -> Callable[..., Any]:
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found) or inspect.isclass(found):
        functions = [
            key
            for key, value in vars(module).items()
            if inspect.isfunction(value) and value.__module__ == module.__name__ and key[0] != "_"
        ]
        raise PavError(
            f"{file} has no function {name!r:.80}"
            + (f", only {', '.join(functions):.200}" if functions else ""),
            "Name a function, or a callable object, that takes an observation and returns a chunk",
        )
    return found  # type: ignore[no-any-return]


def _takes_seed(function: Callable[..., Any]) -> bool:
    try:  # A torch module's own signature takes anything.
        return "seed" in inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:  # Compiled code may have no signature.
        return False
