"""Writing rosbag2 bags: MCAP files, their metadata.yaml, and additions to a finished bag."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from mcap.reader import SeekingReader
from mcap.writer import CompressionType, Writer

from pav_core.records import files as safely
from pav_core.records.errors import PavError
from pav_core.rollouts.layout import (
    MAX_ADDITIONS,
    MAX_MESSAGE_BYTES,
    METADATA,
    addition_name,
    addition_number,
)
from pav_core.rollouts.messages import TYPES
from pav_core.rollouts.storage import RawMessage, list_files, read_summary

_LIBRARY = "pav"
_CHUNK_BYTES = 2**20
_HUMBLE_METADATA_VERSION = 5
"""Later distributions read it too, while Humble reads nothing later."""
_PATIENCE = 30.0
"""s to wait for another run that is adding to the same bag."""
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
        if len(data) > MAX_MESSAGE_BYTES:
            raise PavError(
                f"A message on {topic} is larger than {MAX_MESSAGE_BYTES >> 20} MiB, which no reader takes",
                "Record smaller pictures",
            )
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
    safely.replace_file(bag / METADATA, metadata_text(files))


def metadata_text(files: Iterable[Path]) -> str:
    """Describe those of a bag's `files` that have an index, as `ros2 bag reindex` would."""
    parts: dict[str, list[str]] = {}
    counts: Counter[tuple[str, str, str]] = Counter()
    times: list[int] = []
    for path in files:
        with path.open("rb") as file:
            summary = read_summary(file)
        if summary and (statistics := summary.statistics):
            span = statistics.message_start_time, statistics.message_end_time
            times += span
            parts[path.name] = _extent(*span, statistics.message_count)
            for key, channel in summary.channels.items():
                type_name, qos = summary.schemas[channel.schema_id].name, channel.metadata
                counts[channel.topic, type_name, qos["offered_qos_profiles"]] += (
                    statistics.channel_message_counts[key]
                )
    # JSON is YAML, and written in a hundredth of the time.
    lines = [
        f"relative_file_paths: {json.dumps(list(parts), ensure_ascii=False)}",
        "storage_identifier: mcap",
    ]
    lines += [*_extent(min(times), max(times), counts.total()), "topics_with_message_count:"]
    for (name, type_name, offered), count in counts.items():
        topic = {
            "name": name,
            "type": type_name,
            "serialization_format": "cdr",
            "offered_qos_profiles": offered,
        }
        lines += [f"- topic_metadata: {json.dumps(topic)}", f"  message_count: {count}"]
    lines += ['compression_format: ""', 'compression_mode: ""', "files:"]
    for name, extent in parts.items():
        lines += [f"- path: {json.dumps(name, ensure_ascii=False)}", *(f"  {line}" for line in extent)]
    lines.append(f"version: {_HUMBLE_METADATA_VERSION}")
    return "\n  ".join(["rosbag2_bagfile_information:", *lines]) + "\n"


def add_to_bag(bag: Path, message: RawMessage, more: Iterable[RawMessage] = ()) -> None:
    """Add messages in a new file, which appears whole or not at all. The recording stays as it is.

    In a bag of PAV's the new file is one more part of the bag. In another's, which may use SQLite or file
    compression, it lies beside the parts, and only PAV reads it.
    """
    with safely.locked(bag, "Try again when it has ended", _PATIENCE):
        files = list_files(bag).files
        if (number := addition_number(files[-1].name) + 1) > MAX_ADDITIONS:
            raise PavError(f"{bag} has {MAX_ADDITIONS} added files", "Split its episodes over several bags")
        own = files[0].exists() and _is_own(files[0])
        path = bag / addition_name(number, part_of_bag=own)
        with safely.replacing(path) as draft, McapFile(draft) as file:
            file.write(message)
            for another in more:
                file.write(another)
            file.finish(sync=False)
        if own:
            with suppress(OSError):  # The addition holds without it; the next one brings it up to date.
                write_metadata(bag, [*filter(Path.exists, files), path])


def sync_folder(folder: Path) -> None:
    """Return only once the names in `folder` are on the disk."""
    safely.sync(folder)


def _is_own(recording: Path) -> bool:
    with recording.open("rb") as file:
        if not read_summary(file):
            return False
        file.seek(0)
        return SeekingReader(file).get_header().library == _LIBRARY


def _extent(start: int, end: int, count: int) -> list[str]:
    return [
        "starting_time:",
        f"  nanoseconds_since_epoch: {start}",
        "duration:",
        f"  nanoseconds: {end - start}",
        f"message_count: {count}",
    ]


@cache
def _schema(type_name: str) -> tuple[str, bytes]:
    """Encoding and definition. Both are empty for a type from outside ROS and PAV, as on Humble."""
    if type_name not in TYPES.fielddefs:
        return "", b""
    return "ros2msg", TYPES.generate_msgdef(type_name, ros_version=2)[0].encode()
