"""Reading a LeRobot data set of format v2.0, v2.1 or v3.0 from its files, without LeRobot."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.records.images import MAX_IMAGE_SIDE, decode
from pav_core.rollouts.layout import MAX_EPISODE_STEPS

with needs_extra("lerobot-data"):
    import av
    import pyarrow
    import pyarrow.dataset
    import pyarrow.parquet

VERSIONS = ("v2.0", "v2.1", "v3.0")
_MAX_TEXT_BYTES = 64 * 2**20
_PARQUET_MAGIC = b"PAR1"
_COPY_AGAIN = "Copy or download the whole data set again, with its large files"


class Feature(BaseModel):
    dtype: str
    shape: tuple[int, ...] = ()
    info: dict[str, Any] | None = None

    @property
    def is_colour_picture(self) -> bool:
        is_depth = any(value for key, value in (self.info or {}).items() if key.endswith("is_depth_map"))
        return self.dtype in ("image", "video") and 3 in self.shape[::2] and not is_depth


class Info(BaseModel):
    fps: float = Field(gt=0, le=1000)
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(1000, gt=0)
    robot_type: str | None = None
    total_episodes: int = Field(0, ge=0, le=10**7)


class Clip(NamedTuple):
    """An episode's part of a video."""

    path: Path
    start: float = 0.0
    """s."""
    end: float | None = None
    """s; None if the episode has the whole file."""


class Entry(NamedTuple):
    """Where an episode lies."""

    number: int
    length: int
    instruction: str
    data: Path
    videos: Mapping[str, Clip]
    """By feature."""


class Dataset:
    def __init__(self, root: Path) -> None:
        self.root = root
        path = root / "meta" / "info.json"
        if not path.is_file():
            raise PavError(
                f"{root} is no LeRobot data set: it has no meta/info.json",
                "Name the data set's folder; `hf download NAME --repo-type dataset` fetches one from the hub",
            )
        with _reading(path):
            values = json.loads(_text(path))
            if (version := values.get("codebase_version")) not in VERSIONS:
                raise PavError(
                    f"{root} has LeRobot's format {version!r:.40}, and PAV reads {', '.join(VERSIONS)}",
                    "Convert it with LeRobot's scripts, or update PAV",
                )
            self.info = Info.model_validate(values)
        self._videos = [key for key, feature in self.info.features.items() if feature.dtype == "video"]
        self.faults: list[PavError] = []
        """Of the lists of episodes. What a damaged list held is in `unlisted`."""
        with _reading(root / "meta"):
            self.entries = list(self._packed_entries() if version == "v3.0" else self._single_entries())
        if not self.entries:
            none = PavError(f"{root} lists no episode", "Have its recording end with `finalize()`")
            raise self.faults[0] if self.faults else none

    @property
    def unlisted(self) -> list[int]:
        """The episodes that the data set counts and does not list, as when its last session crashed."""
        if len(self.entries) >= self.info.total_episodes:
            return []
        return sorted(set(range(self.info.total_episodes)) - {entry.number for entry in self.entries})

    def columns(self, entry: Entry, names: Sequence[str]) -> dict[str, Floats]:
        """Each (frames, width), with the `timestamp` among them."""
        if entry.length > MAX_EPISODE_STEPS:
            raise PavError(f"It has {entry.length} frames", f"Split it into at most {MAX_EPISODE_STEPS} each")
        names = list(dict.fromkeys(["timestamp", *names]))
        with _reading(entry.data):
            table = _rows(entry, names).head(entry.length + 1)
            if len(table) != entry.length:
                raise ValueError(f"it holds {len(table)} of the episode's {entry.length} frames")
            return {name: _numbers(table[name]) for name in names}

    def pictures(self, entry: Entry, key: str, frames: Mapping[int, float]) -> Iterator[Image]:
        """Those of the `frames`, which map a rising number to the time in s, one at a time."""
        if key not in entry.videos:
            return _stills(entry, key, frames)
        return _video_frames(entry.videos[key], list(frames.values()), entry.length, self.info.fps)

    def _single_entries(self) -> Iterator[Entry]:
        """Before v3.0, each episode has files of its own."""
        path = self.root / "meta" / "episodes.jsonl"
        for line in filter(bytes.strip, _text(path).splitlines()):
            try:
                with _reading(path):
                    row = json.loads(line)
            except PavError as fault:
                self.faults.append(fault)
                continue
            number = int(row["episode_index"])
            fields = {"episode_index": number, "episode_chunk": number // self.info.chunks_size}
            videos = {
                key: Clip(self._path(self.info.video_path, video_key=key, **fields)) for key in self._videos
            }
            yield _entry(row, self._path(self.info.data_path, **fields), videos)

    def _packed_entries(self) -> Iterator[Entry]:
        def file_of(row: dict[str, Any], group: str, template: str | None, **fields: str) -> Path:
            numbers = {name: int(row[f"{group}/{name}"]) for name in ("chunk_index", "file_index")}
            return self._path(template, **numbers, **fields)

        for path in sorted(self.root.glob("meta/episodes/*/*.parquet")):
            try:
                with _reading(path), pyarrow.parquet.ParquetFile(path) as file:
                    names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                    rows = file.read(names).to_pylist()
            except PavError as fault:
                self.faults.append(fault)
                continue
            for row in rows:
                videos = {
                    key: Clip(
                        file_of(row, f"videos/{key}", self.info.video_path, video_key=key),
                        float(row[f"videos/{key}/from_timestamp"]),
                        float(row[f"videos/{key}/to_timestamp"]),
                    )
                    for key in self._videos
                }
                yield _entry(row, file_of(row, "data", self.info.data_path), videos)

    def _path(self, template: str | None, **fields: int | str) -> Path:
        """Not `str.format`, with which a template can reach into objects."""
        pattern = r"\{(\w+)(?::(0\dd))?\}"
        name = PurePosixPath(
            re.sub(pattern, lambda one: format(fields[one[1]], one[2] or ""), template or "")
        )
        if name.is_absolute() or ".." in name.parts or not name.parts:
            raise ValueError(f"the path {template!r:.100} does not lie in the data set")
        return self.root / name


def _entry(row: dict[str, Any], data: Path, videos: Mapping[str, Clip]) -> Entry:
    tasks = row.get("tasks") or [""]
    instruction = tasks if isinstance(tasks, str) else str(tasks[0])
    return Entry(int(row["episode_index"]), int(row["length"]), instruction, data, videos)


def _rows(entry: Entry, names: list[str]) -> Any:
    entry.data.stat()  # Arrow's own error for a missing file gives no cause.
    return pyarrow.dataset.dataset(entry.data, format="parquet").scanner(
        names, pyarrow.dataset.field("episode_index") == entry.number, batch_size=16, use_threads=False
    )


def _numbers(column: Any) -> Floats:
    return np.array(column.to_pylist(), dtype=np.float64).reshape(len(column), -1)


def _stills(entry: Entry, key: str, frames: Mapping[int, float]) -> Iterator[Image]:
    with _reading(entry.data):
        cells = (cell for batch in _rows(entry, [key]).to_batches() for cell in batch[key])
        for number, cell in enumerate(cells):
            if number in frames:
                yield decode(SimpleNamespace(data=cell["bytes"].as_py(), format="png"))


def _video_frames(clip: Clip, times: Sequence[float], length: int, fps: float) -> Iterator[Image]:
    """The frames at `times`, in s from the start of an episode of `length` frames."""
    path, times, tolerance = clip.path, [clip.start + time for time in times], 0.5 / fps
    with _reading(path), path.open("rb") as file, av.open(file, "r", format="mp4") as container:
        stream = container.streams.video[0]
        if max(stream.width, stream.height) > MAX_IMAGE_SIDE:
            raise PavError(
                f"{path} is {stream.width}x{stream.height} pixels",
                f"Scale it to at most {MAX_IMAGE_SIDE} a side, or leave it out with --camera",
            )
        # With frames lost, the later ones have moved up. One too many can come from rounding the duration.
        count = (stream.frames or length) if clip.end is None else round((clip.end - clip.start) * fps)
        if not length <= count <= length + 1:
            raise PavError(
                f"It has {length} frames, but its video in {path} has {count}, so its pictures and its steps "
                "do not match",
                "Delete it from the data set, or leave that camera out with --camera",
            )
        container.seek(int(times[0] * av.time_base))
        frames = container.decode(stream)
        for time in times:
            frame = next((one for one in frames if one.time > time - tolerance), None)
            if frame is None or frame.time > time + tolerance:
                raise ValueError(f"it has no frame at {time:.2f} s")
            yield np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


def _text(path: Path) -> bytes:
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise ValueError(f"{path.name} is larger than {_MAX_TEXT_BYTES >> 20} MiB")
    return path.read_bytes()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        raise PavError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}", _COPY_AGAIN) from None
    except KeyError as error:
        raise PavError(f"{path} lacks the entry {error}", _COPY_AGAIN) from None
    except (
        OSError,
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        RecursionError,
        pyarrow.ArrowException,
        av.FFmpegError,
    ) as error:
        if _lacks_footer(path):
            raise PavError(
                f"{path} has no footer: the session that wrote it crashed, or its copy is cut short",
                "Unless a whole copy exists, record those episodes again",
            ) from None
        raise PavError(f"Cannot read {path}: {error!s:.300}", _COPY_AGAIN) from None


def _lacks_footer(path: Path) -> bool:
    """A Parquet file starts with a mark, and gets it again at its end when its writer closes it."""
    with suppress(OSError), path.open("rb") as file:
        start, size = file.read(len(_PARQUET_MAGIC)), path.stat().st_size
        file.seek(max(size - len(_PARQUET_MAGIC), len(_PARQUET_MAGIC)))
        return (
            path.suffix == ".parquet" and _PARQUET_MAGIC.startswith(start) and file.read() != _PARQUET_MAGIC
        )
    return False
