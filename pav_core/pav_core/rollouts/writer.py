"""Writing rosbag2 bags: MCAP files, their metadata.yaml, and additions to a finished bag."""

import fcntl
import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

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
from pav_core.rollouts.messages import SUMMARY_TOPICS, TYPES
from pav_core.rollouts.storage import LIBRARY, RawMessage, index_of, is_own, list_files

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
        with suppress(OSError):  # Some shared folders have no locks.
            fcntl.flock(self._file, fcntl.LOCK_EX)  # For `storage.is_being_written`.
        self._writer = Writer(self._file, _CHUNK_BYTES, CompressionType.LZ4)
        self._writer.start("ros2", LIBRARY)
        self._holds_summary = True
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
        # Keeps camera frames out of the chunks that training reads, and steps out of those of a summary.
        if len(data) > _CHUNK_BYTES // 2 or self._holds_summary != (topic in SUMMARY_TOPICS):
            self.flush()
        self._holds_summary = topic in SUMMARY_TOPICS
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

    def sync(self) -> None:
        """What was written so far now survives a loss of power."""
        self.flush()
        os.fsync(self._file.fileno())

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
    parts = []
    counts: Counter[tuple[str, str, str]] = Counter()
    times: list[int] = []
    for path in files:
        if (index := index_of(path)) and (statistics := index.statistics):
            span = statistics.message_start_time, statistics.message_end_time
            times += span
            parts.append({"path": path.name, **_extent(*span, statistics.message_count)})
            for key, channel in index.channels.items():
                type_name, qos = index.schemas[channel.schema_id].name, channel.metadata
                counts[channel.topic, type_name, qos["offered_qos_profiles"]] += (
                    statistics.channel_message_counts[key]
                )
    topics = [
        {
            "topic_metadata": {
                "name": name,
                "type": type_name,
                "serialization_format": "cdr",
                "offered_qos_profiles": offered,
            },
            "message_count": count,
        }
        for (name, type_name, offered), count in counts.items()
    ]
    information = {
        "relative_file_paths": [part["path"] for part in parts],
        "version": _HUMBLE_METADATA_VERSION,
        "storage_identifier": "mcap",
        **_extent(min(times), max(times), counts.total()),
        "topics_with_message_count": topics,
        "compression_format": "",
        "compression_mode": "",
        "files": parts,
    }
    # JSON is YAML, and the YAML library would take longer to write it than the rest of a small bag takes.
    return json.dumps({"rosbag2_bagfile_information": information}, ensure_ascii=False, indent=2) + "\n"


def add_to_bag(bag: Path, message: RawMessage, more: Iterable[RawMessage] = ()) -> None:
    """Add messages in a new file, which appears whole or not at all. The recording stays as it is.

    In a bag of PAV's the new file is one more part of the bag. In another's, which may use SQLite or file
    compression, it lies beside the parts, and only PAV reads it.
    """
    with safely.locked(bag, "Try again when it has ended", _PATIENCE):
        safely.remove_stale_drafts(bag)
        files = list_files(bag).files
        if (number := addition_number(files[-1].name) + 1) > MAX_ADDITIONS:
            raise PavError(f"{bag} has {MAX_ADDITIONS} added files", "Split its episodes over several bags")
        own = is_own(files[0]) and index_of(files[0]) is not None
        path = bag / addition_name(number, part_of_bag=own)
        with safely.replacing(path) as draft, McapFile(draft) as file:
            file.write(message)
            for another in more:
                file.write(another)
            file.finish(sync=False)
        if own:
            with suppress(OSError):  # The addition holds without it; the next one brings it up to date.
                write_metadata(bag, [*filter(Path.exists, files), path])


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
