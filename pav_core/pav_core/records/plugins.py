"""Other people's code: what installed packages offer through entry points, and the user's own files.

These are the groups of entry points. PAV's simulated Franka comes through them too.

`pav.tasks`       a mapping of names to `Task`s
`pav.benchmarks`  under the start of its suites' names, a `Benchmark`
`pav.policies`    under the KIND of `--policy KIND:ARGUMENT`, a function from the argument to a `Policy`
`pav.backends`    under such a KIND, a function from the argument to a `Backend`, which a profile describes
`pav.selectors`   under its name, a `Rival`: a selector that needs no verifier
`pav.verifiers`   the folder of a verifier that serves its policy unless another is named
"""

import sys
import traceback
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Literal

Group = Literal["tasks", "benchmarks", "policies", "backends", "selectors", "verifiers"]


@cache
def plugins(group: Group) -> Mapping[str, EntryPoint]:
    """By name. Nothing is imported before `load`."""
    return {point.name: point for point in entry_points(group=f"pav.{group}")}


def import_from(folder: Path) -> None:
    """Let the modules in `folder` be imported, as Python does for a script's."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def tell_exception(error: BaseException) -> str:
    """An exception in the user's code, with the last line of that code that it came through."""
    own = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not is_library(Path(frame.filename)) and not frame.filename.startswith((own, "<"))
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error).rstrip('. '):.300}{place}"


def is_library(path: Path) -> bool:
    """Whether it belongs to Python or to an installed package."""
    standard = Path(traceback.__file__).parent
    return path.is_relative_to(standard) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
