"""What installed packages offer through entry points. PAV's own example comes this way too.

`pav.tasks`      a mapping of names to `Task`s
`pav.policies`   under the KIND of `--policy KIND:ARGUMENT`, a function from the argument to a `Policy`
`pav.verifiers`  the folder of a verifier that serves its policy unless another is named
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Literal


@cache
def plugins(group: Literal["tasks", "policies", "verifiers"]) -> Mapping[str, EntryPoint]:
    """By name. Nothing is imported before `load`."""
    return {point.name: point for point in entry_points(group=f"pav.{group}")}
