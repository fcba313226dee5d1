"""A function in the user's own file as the policy: `python:FILE:NAME`."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.fingerprint import fingerprint
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.files import digest
from pav_core.records.limits import MAX_CONTEXT_DIM
from pav_core.records.observation import Observation
from pav_core.records.plugins import import_from, tell_exception
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal, Signal

NATIVE = "native"
"""The action space of a policy whose actions go to its environment as they are."""
SIGNALS: tuple[Signal, ...] = ("context", "attention", "estimates", "samples")
_WHAT_TO_GIVE = "Give an (H, A) array of H actions, or a mapping with it under `actions`"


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
        """One query, whose reply completes `info`: a function does not say what it gives."""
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
            proposal = replace(proposal, samples=_numbers(samples, "samples"))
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


def read_reply(reply: Any) -> Proposal:
    """A copy of what a user's policy gave: an (H, A) array, or a mapping with `actions` and any signals."""
    if not isinstance(reply, Mapping):
        reply = {"actions": reply}
    if "actions" not in reply:
        raise PavError(f"The policy's reply has no `actions`, only {list(reply)!s:.200}", _WHAT_TO_GIVE)
    actions = _numbers(reply["actions"], "chunk")
    if actions.ndim != 2 or not actions.size:
        raise PavError(f"The policy's chunk has shape {actions.shape}", _WHAT_TO_GIVE)
    signals = {name: _numbers(reply[name], name) for name in SIGNALS[1:] if reply.get(name) is not None}
    return Proposal(actions, read_context(reply.get("context")), **signals)


def read_context(values: Any) -> Floats | None:
    """(C,), as a copy."""
    if values is None:
        return None
    context = _numbers(values, "context").astype(np.float32)
    if context.size not in context.shape or not 0 < context.size <= MAX_CONTEXT_DIM:
        raise PavError(
            f"The context has shape {context.shape}",
            f"Give a vector of 1 to {MAX_CONTEXT_DIM} numbers, such as the mean over tokens",
        )
    if not np.isfinite(context).all():
        raise PavError("The context holds NaN or infinity", "Check the policy's weights and its inputs")
    return context.ravel()


def _numbers(values: Any, name: str) -> Floats:
    try:
        if hasattr(values, "detach"):  # A torch tensor, on any device and of any precision.
            values = values.detach().cpu().float().numpy()
        array = np.asarray(values)
        return array.astype(np.float32 if array.dtype == np.float32 else np.float64, casting="same_kind")
    except (ValueError, TypeError):
        raise PavError(
            f"The policy's {name} is a {type(values).__name__}, which is no array of numbers",
            _WHAT_TO_GIVE if name == "chunk" else "Give a NumPy array",
        ) from None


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
    """Under the name that `import` gives it, if any, so that a task in that file shares the module."""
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
