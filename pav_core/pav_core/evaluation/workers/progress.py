"""A run's progress: on the screen, and on disk so that an interrupted run goes on where it stopped."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from pydantic import TypeAdapter
from tqdm import tqdm

import pav_core
from pav_core.control.results import EpisodeResult
from pav_core.records.errors import PavError
from pav_core.records.files import digest

_RESULT = TypeAdapter(EpisodeResult)
_NO_PART_OF_AN_EPISODE = ("bench", "cli", "rollouts", "serving")
_LIBRARIES = ("mujoco", "numpy", "onnxruntime", "scipy", "torch")


def episode_bar(total: int) -> "tqdm[NoReturn]":
    """Shown from the first finished episode on, so that a refusal before it stays one line.

    Only a terminal shows it.
    """
    return tqdm(total=total, unit="episode", delay=0.01, mininterval=1, smoothing=0.05, disable=None)


class Progress:
    """Results by key. Those that other code or other library versions produced are never returned."""

    def __init__(self, path: Path | None) -> None:
        """Without a `path`, nothing is kept."""
        self._path = path
        with self._one_line_faults():
            self._database = sqlite3.connect(path or ":memory:", isolation_level=None)
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS results_v1 (key TEXT PRIMARY KEY, result TEXT)"
            )

    def get(self, key: str) -> EpisodeResult | None:
        with self._one_line_faults():
            query = "SELECT result FROM results_v1 WHERE key = ?"
            row = self._database.execute(query, [digest(key, _code_digest())]).fetchone()
            return _RESULT.validate_json(row[0]) if row else None

    def put(self, key: str, result: EpisodeResult) -> None:
        with self._one_line_faults():
            row = digest(key, _code_digest()), _RESULT.dump_json(result).decode()
            self._database.execute("INSERT OR REPLACE INTO results_v1 VALUES (?, ?)", row)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _one_line_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError) as error:
            raise PavError(
                f"Cannot keep progress in {self._path}: {error}",
                "Check the folder and its free space, or name another file with --progress",
            ) from None


@cache
def _code_digest() -> str:
    package = Path(pav_core.__file__).parent
    layers = [path for path in package.iterdir() if path.name not in _NO_PART_OF_AN_EPISODE]
    files = sorted(path for layer in layers for path in layer.rglob("*.py"))
    versions = [found.version for name in _LIBRARIES for found in metadata.distributions(name=name)]
    return digest([path.read_bytes() for path in files], versions)
