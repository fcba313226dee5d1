"""Writing rosbag2 bags: MCAP files, their metadata.yaml, and additions to a finished bag."""

import fcntl
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from mcap.reader import SeekingReader
from mcap.writer import CompressionType, Writer
from ruamel.yaml import YAML

from pav_core.rollouts.layout import METADATA, addition_name, addition_number
from pav_core.rollouts.messages import TYPES
from pav_core.rollouts.storage import RawMessage, list_files, read_summary

_LIBRARY = "pav"
_CHUNK_BYTES = 2**20
_HUMBLE_METADATA_VERSION = 5
"""Later distributions read it too, while Humble reads nothing later."""
_LATCHED_QOS = (
    "- {history: 1, depth: 10, reliability: 1, durability: 1, deadline: {sec: 0, nsec: 0}, "
    "lifespan: {sec: 0, nsec: 0}, liveliness: 1, liveliness_lease_duration: {sec: 0, nsec: 0}, "
    "avoid_ros_namespace_conventions: false}"
)
LATCHED_TOPICS = ("/robot_description", "/tf_static")
"""Played back as transient local, which is the only way that RViz takes them."""


class McapFile:
    """One new storage file. Use as a context manager: an error leaves it readable up to the last flush."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")
        self._writer = Writer(self._file, _CHUNK_BYTES, CompressionType.LZ4)
        self._writer.start("ros2", _LIBRARY)
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}

    def __enter__(self) -> "McapFile":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # Only a write that has already failed leaves anything to flush here.
            self._file.close()

    def write(self, message: RawMessage) -> None:
        topic, type_name, time, data = message
        if len(data) > _CHUNK_BYTES // 2:
            self.flush()  # Keeps camera frames out of the chunks that training reads.
        if type_name not in self._schemas:
            self._schemas[type_name] = self._writer.register_schema(type_name, *_schema(type_name))
        if topic not in self._channels:
            qos = {"offered_qos_profiles": _LATCHED_QOS if topic in LATCHED_TOPICS else ""}
            self._channels[topic] = self._writer.register_channel(topic, "cdr", self._schemas[type_name], qos)
        self._writer.add_message(self._channels[topic], time, data, time)
        if len(data) > _CHUNK_BYTES // 2:
            self.flush()

    def flush(self) -> None:
        """What was written so far now survives the death of this process."""
        self._writer.flush()

    def finish(self, *, sync: bool) -> None:
        """Write the index. With `sync`, return only once the file is on the disk."""
        self._writer.finish()
        self._file.flush()
        if sync:
            os.fsync(self._file.fileno())


def write_metadata(bag: Path, files: Iterable[Path]) -> None:
    """Describe those of the bag's `files` that have an index, as `ros2 bag reindex` would."""
    parts: list[dict[str, Any]] = []
    counts: Counter[tuple[str, str, str]] = Counter()
    times: list[int] = []
    for path in files:
        with path.open("rb") as file:
            summary = read_summary(file)
        if summary and (statistics := summary.statistics):
            span = statistics.message_start_time, statistics.message_end_time
            times += span
            parts.append({"path": path.name, **_extent(*span, statistics.message_count)})
            for key, channel in summary.channels.items():
                type_name, qos = summary.schemas[channel.schema_id].name, channel.metadata
                counts[channel.topic, type_name, qos["offered_qos_profiles"]] += (
                    statistics.channel_message_counts[key]
                )
    topics = [
        {
            "topic_metadata": {
                "name": name,
                "type": type_name,
                "serialization_format": "cdr",
                "offered_qos_profiles": qos,
            },
            "message_count": count,
        }
        for (name, type_name, qos), count in counts.items()
    ]
    information = {
        "version": _HUMBLE_METADATA_VERSION,
        "storage_identifier": "mcap",
        **_extent(min(times), max(times), counts.total()),
        "topics_with_message_count": topics,
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [part["path"] for part in parts],
        "files": parts,
    }
    yaml = YAML(typ="safe")
    yaml.default_flow_style = False
    with _replacing(bag / METADATA) as draft:
        yaml.dump({"rosbag2_bagfile_information": information}, draft)


def add_to_bag(bag: Path, message: RawMessage) -> None:
    """Add `message` in a new file, which appears whole or not at all. The recording stays as it is.

    In a bag of PAV's the new file is one more part of the bag. In another's, which may use SQLite or file
    compression, it lies beside the parts, and only PAV reads it.
    """
    with _opened(bag) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        files = list_files(bag).files
        own = files[0].exists() and _is_own(files[0])
        path = bag / addition_name(addition_number(files[-1].name) + 1, part_of_bag=own)
        with _replacing(path) as draft, McapFile(draft) as file:
            file.write(message)
            file.finish(sync=True)
        sync_folder(bag)
        if own:
            with suppress(OSError):  # The addition holds without it; the next one brings it up to date.
                write_metadata(bag, [*filter(Path.exists, files), path])


def sync_folder(folder: Path) -> None:
    """Return only once the names in `folder` are on the disk."""
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


def _is_own(recording: Path) -> bool:
    with recording.open("rb") as file:
        if not read_summary(file):
            return False
        file.seek(0)
        return SeekingReader(file).get_header().library == _LIBRARY


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A hidden draft that takes the place of `path` in one step, once it is complete."""
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _extent(start: int, end: int, count: int) -> dict[str, Any]:
    return {
        "starting_time": {"nanoseconds_since_epoch": start},
        "duration": {"nanoseconds": end - start},
        "message_count": count,
    }


@cache
def _schema(type_name: str) -> tuple[str, bytes]:
    """Encoding and definition. Both are empty for a type from outside ROS and PAV, as on Humble."""
    if type_name not in TYPES.fielddefs:
        return "", b""
    return "ros2msg", TYPES.generate_msgdef(type_name, ros_version=2)[0].encode()
