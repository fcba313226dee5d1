"""Results that are kept in the repository, one JSON line each, so that a run goes on where it stopped."""

import json
import os
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "results"


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def add_row(path: Path, row: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(row) + "\n")


def load() -> float:
    """Runnable processes for each core over the last minute. Above 1, a real-time run is being held up."""
    return round(os.getloadavg()[0] / len(os.sched_getaffinity(0)), 1)
