"""Episodes that are measured once and kept in results/, so that studies resume and share baselines."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock
from scipy import stats

from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.episode import EpisodeRecord
from pav_core.records.files import replace_file

RESULTS = Path(__file__).with_name("results")
_KEPT_EVERY = 50

Row = dict[str, int]
"""One episode's figures."""
Cell = dict[str, np.ndarray]
"""One selector's figures on consecutive scenes."""
Notes = dict[str, str]


class Cells:
    """One JSON file. A cell holds each figure as one line of numbers, by scene."""

    def __init__(self, name: str) -> None:
        self._path = RESULTS / f"{name}.json"

    def __getitem__(self, name: str) -> Cell:
        """Empty if it has not been measured."""
        return {figure: np.array(line.split(), int) for figure, line in self.notes(name).items()}

    def first(self, name: str, count: int) -> Cell:
        """Empty until so many scenes have been measured."""
        cell = {figure: values[:count] for figure, values in self[name].items()}
        return cell if len(cell.get("success", ())) == count else {}

    def measure(self, name: str, scenes: range, run: Callable[[range], Iterable[Row]]) -> Cell:
        """`run` gets only the scenes that are missing."""
        while missing := scenes[len(self[name].get("success", ())) :][:_KEPT_EVERY]:
            cell = self.notes(name)
            rows = list(run(missing))
            lines = {key: [cell.get(key, ""), *(str(row[key]) for row in rows)] for key in cell or rows[0]}
            self.note(name, {key: " ".join(line).strip() for key, line in lines.items()})
        return self.first(name, len(scenes))

    def notes(self, name: str) -> Notes:
        return self._read().get(name, {})

    def note(self, name: str, values: Notes) -> None:
        self._change(lambda cells: cells | {name: values})

    def forget(self, prefix: str) -> None:
        self._change(lambda cells: {name: one for name, one in cells.items() if not name.startswith(prefix)})

    def _read(self) -> dict[str, Notes]:
        return json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def _change(self, change: Callable[[dict[str, Notes]], dict[str, Notes]]) -> None:
        with FileLock(RESULTS / ".lock", timeout=60):
            replace_file(self._path, json.dumps(change(self._read()), indent=1, sort_keys=True) + "\n")


def row_of(record: EpisodeRecord) -> Row:
    return {"success": int(record.outcome == "success"), "queries": len(record.decisions)}


def run_job(worker: Worker, job: Job) -> Row:
    return row_of(worker.run(job))


def rank(cell: Cell) -> tuple[float, float]:
    """More success is better, and then fewer queries."""
    return cell["success"].mean(), -cell["queries"].mean()


def mean_of(cells: Sequence[Cell]) -> Cell:
    """Scene by scene, over training seeds."""
    return {figure: np.mean([cell[figure] for cell in cells], axis=0) for figure in ("success", "queries")}


def joined(cells: Sequence[Cell]) -> Cell:
    """The scenes of several tasks."""
    return {figure: np.concatenate([cell[figure] for cell in cells]) for figure in ("success", "queries")}


def figures(cell: Cell) -> str:
    return f"{100 * cell['success'].mean():.1f} % at {cell['queries'].mean():.1f}"


def difference(cell: Cell, other: Cell) -> str:
    """Points of success above `other` on the scenes that both have, with Student's 95 % interval."""
    gains = 100 * np.array([one - two for one, two in zip(cell["success"], other["success"], strict=False)])
    return f"{gains.mean():+.1f} ± {stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains):.1f}"


def against(cell: Cell, other: Cell) -> str:
    """The difference in success, and the change in queries."""
    return f"{difference(cell, other)}, {100 * (cell['queries'].mean() / other['queries'].mean() - 1):+.0f} %"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
