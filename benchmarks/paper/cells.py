"""Episodes that are measured once and kept in results/: what study.py and rivals.py share."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from pav_core.evaluation.workers.worker import Job, Worker
from pav_core.records.episode import EpisodeRecord
from pav_core.records.files import replace_file

RESULTS = Path(__file__).with_name("results")
REPORTING = range(5_000_000, 5_000_300)
"""The scenes of each task on which the other recipe is reported too."""
_KEPT_EVERY = 25

Row = dict[str, int]
"""One episode's figures."""
Cell = dict[str, np.ndarray]
"""One selector's figures on consecutive scenes."""


class Cells:
    """One JSON file. A cell holds each figure as one line of numbers, by scene, and can be extended."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cells: dict[str, dict[str, str]] = json.loads(path.read_bytes()) if path.exists() else {}

    def __getitem__(self, name: str) -> Cell:
        """Empty if it has not been measured."""
        return {figure: np.array(line.split(), int) for figure, line in self._cells.get(name, {}).items()}

    def measure(self, name: str, scenes: range, run: Callable[[range], Iterable[Row]]) -> Cell:
        """`run` gets only the scenes that are missing."""
        while missing := scenes[len(self[name].get("success", ())) :][:_KEPT_EVERY]:
            rows, cell = list(run(missing)), self.notes(name)
            self.note(
                name,
                {
                    key: " ".join([*cell.get(key, "").split(), *(str(row[key]) for row in rows)])
                    for key in rows[0]
                },
            )
        return {figure: values[: len(scenes)] for figure, values in self[name].items()}

    def notes(self, name: str) -> dict[str, str]:
        return self._cells.get(name, {})

    def note(self, name: str, values: dict[str, str]) -> None:
        self._cells[name] = values
        self._path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self._path, json.dumps(self._cells, indent=1, sort_keys=True) + "\n")

    def forget(self, prefix: str) -> None:
        self._cells = {name: cell for name, cell in self._cells.items() if not name.startswith(prefix)}


def row_of(record: EpisodeRecord) -> Row:
    return {"success": int(record.outcome == "success"), "queries": len(record.decisions)}


def run_job(worker: Worker, job: Job) -> Row:
    return row_of(worker.run(job))


def rank(cell: Cell) -> tuple[float, float]:
    """More success is better, and then fewer queries."""
    return cell["success"].mean(), -cell["queries"].mean()


def joined(cells: Sequence[Cell]) -> Cell:
    return {figure: np.concatenate([cell[figure] for cell in cells]) for figure in cells[0]}


def summary(cell: Cell) -> str:
    return f"{100 * cell['success'].mean():.1f} % | {cell['queries'].mean():.1f}"


def difference(cell: Cell, other: Cell) -> str:
    """Points of success above `other` on the scenes that both have, with Student's 95 % interval."""
    gains = 100 * np.array([one - two for one, two in zip(cell["success"], other["success"], strict=False)])
    return f"{gains.mean():+.1f} ± {stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains):.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/paper"), help="for bags and models")
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--workers", type=int, default=1)
