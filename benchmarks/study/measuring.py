"""What the studies of the anchored recipe share: cells of episodes that are measured once, and kept."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from scipy import stats

from pav_core.records.files import replace_file

RESULTS = Path(__file__).with_name("results")
COLUMNS = ("success", "queries", "steps", "cuts", "alarm")
"""Of each episode. The last is the step of its alarm, or -1. A cell may hold only the first two."""
_BATCH = 50

Cell = dict[str, np.ndarray]
"""By column, each (scenes,)."""


@dataclass(frozen=True)
class Results:
    """One JSON file of cells. Delete a cell there to measure it again."""

    path: Path

    def get(self, name: str, scenes: int) -> Cell | None:
        """None until that many scenes have been measured."""
        cell = {key: np.array(text.split(), int) for key, text in self._read().get(name, {}).items()}
        return (
            {key: one[:scenes] for key, one in cell.items()}
            if len(cell.get("success", ())) >= scenes
            else None
        )

    def measure(self, name: str, scenes: range, run: Callable[[range], Sequence[Sequence[int]]]) -> Cell:
        """`run` gives the columns of each scene. An interrupted cell goes on where it was."""
        while not (cell := self.get(name, len(scenes))):
            stored = self._read().get(name, {})
            done = len(stored.get("success", "").split())
            columns = zip(COLUMNS, zip(*run(scenes[done : done + _BATCH]), strict=True), strict=False)
            grown = {
                key: " ".join([*stored.get(key, "").split(), *(str(int(value)) for value in values)])
                for key, values in columns
                if key in stored or not stored
            }
            with FileLock(self.path.with_name(f".{self.path.name}.lock")) as lock:
                replace_file(
                    self.path, json.dumps(self._read() | {name: grown}, indent=1, sort_keys=True) + "\n"
                )
                Path(lock.lock_file).unlink(missing_ok=True)
        return cell

    def _read(self) -> dict[str, dict[str, str]]:
        return json.loads(self.path.read_bytes()) if self.path.exists() else {}


def mean_of(cells: Sequence[Cell]) -> Cell:
    """Scene by scene, over training seeds."""
    return {key: np.mean([cell[key] for cell in cells], axis=0) for key in COLUMNS[:2]}


def joined(cells: Sequence[Cell]) -> Cell:
    """The scenes of several tasks."""
    return {key: np.concatenate([cell[key] for cell in cells]) for key in COLUMNS[:2]}


def figures(cell: Cell) -> str:
    return f"{100 * cell['success'].mean():.1f} %, {cell['queries'].mean():.1f}"


def against(cell: Cell, other: Cell) -> str:
    """Points of success with Student's 95 % interval over the paired scenes, and the change in queries."""
    gains = 100.0 * (cell["success"] - other["success"])
    half = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    queries = 100 * (cell["queries"].mean() / other["queries"].mean() - 1)
    return f"{gains.mean():+.1f} ± {half:.1f}, {queries:+.0f} %"


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
