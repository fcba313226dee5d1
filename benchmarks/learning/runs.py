"""Runs that are made once and kept, one on each line of a file in results/. Delete it to measure again."""

import json
from collections.abc import Callable
from typing import Any

from benchmarks.cells import RESULTS


class Runs:
    def __init__(self, name: str) -> None:
        self._path = RESULTS / f"learning-{name}.jsonl"
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.rows = {(row["case"], row["seed"]): row for row in map(json.loads, lines)}

    def row(
        self, case: str, seed: int, run: Callable[..., dict[str, Any]], *arguments: Any
    ) -> dict[str, Any]:
        if (case, seed) not in self.rows:
            self.rows[case, seed] = {"case": case, "seed": seed, **run(*arguments)}
            with self._path.open("a") as file:
                file.write(json.dumps(self.rows[case, seed]) + "\n")
        return self.rows[case, seed]
