"""Serialized messages out of rosbag2 storage files, whole or damaged. Nothing here writes to a bag.

The readers of `rosbags` refuse a file that was not closed, and bound no size, so this uses the storage
libraries themselves.
"""

import fcntl
import shutil
import sqlite3
import struct
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from io import SEEK_END, BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, RecordLengthLimitExceeded
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Header, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader
from mcap.summary import Summary
from mcap.writer import MCAP0_MAGIC
from ruamel.yaml import YAML, YAMLError, events

from pav_core.rollouts.layout import (
    MAX_MESSAGE_BYTES,
    MAX_METADATA_BYTES,
    METADATA,
    UNCLOSED,
    addition_name,
    addition_number,
    in_writing_order,
    is_storage_file,
)
from pav_core.rollouts.messages import TOPIC_TYPES, TYPES

_MAX_CHUNK_BYTES = 2 * MAX_MESSAGE_BYTES
_MAX_EXPANSION = 1000
_TOO_LARGE = f"holds a message larger than {MAX_MESSAGE_BYTES >> 20} MiB"
_FOOTER = struct.Struct("<QQI8s")  # summary start, summary offset start, checksum, magic
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
_MAX_METADATA_NESTING = 16
LIBRARY = "pav"
"""How PAV signs the header of its MCAP files."""


class RawMessage(NamedTuple):
    topic: str
    type_name: str
    time: int
    """ns: when it was recorded."""
    data: bytes

    @classmethod
    def of_pav(cls, topic: str, time: int, data: bytes) -> "RawMessage":
        return cls(topic, TOPIC_TYPES[topic], time, data)


class Damage(Exception):
    """A file cannot be read to its end. The text names the file and the fault."""


class _Fault(Exception):
    """What is wrong with the file at hand, to follow its name."""


@dataclass(frozen=True)
class Listing:
    files: list[Path]
    """In writing order, with those that should be there and are not."""
    fault: str = ""
    """What is wrong with metadata.yaml, which is not needed for reading."""
    is_unclosed: bool = False
    """Whether PAV began this bag and has not closed it: its writer is at work, or was killed."""


def list_files(bag: Path) -> Listing:
    """`bag` is a bag's folder, or a single storage file."""
    if not bag.is_dir():
        return Listing([bag])
    entries = {path.name for path in bag.iterdir()}
    names = set(filter(is_storage_file, entries))
    fault = ""
    try:
        listed = {Path(name).name for name in _listed_files(bag / METADATA)}
        names |= {name for name in listed if not {name.removesuffix(".zstd"), f"{name}.zstd"} & names}
    except FileNotFoundError:
        fault = f"{METADATA} is missing"
    except (OSError, YAMLError, ValueError, AssertionError):
        fault = f"{METADATA} is unreadable"
    # Packing and `ros2 bag play` both leave a file in two forms, and either may have been interrupted.
    for name in [name for name in names if f"{name}.zstd" in names]:
        names.remove(f"{name}.zstd" if _is_whole(bag / name) else name)
    numbers = {addition_number(name) for name in names}
    gaps = set(range(1, max(numbers, default=0))) - numbers
    names |= {addition_name(number, part_of_bag=True) for number in gaps}
    files = [bag / name for name in in_writing_order(names)]
    return Listing(files, fault, UNCLOSED in entries and bool(files) and not _is_whole(files[0]))


def read_file(path: Path, topics: Collection[str], index: Summary | None = None) -> Iterator[RawMessage]:
    """The messages on `topics`, in writing order. After the last sound one of a damaged file: `Damage`.

    `index` is the file's `index_of`, if the caller has read it already.
    """
    try:
        yield from _read(path, topics, index)
    except FileNotFoundError:
        raise Damage(f"{path.name} is missing") from None
    except (EndOfFile, struct.error):
        raise Damage(f"{path.name} is cut short") from None
    except RecordLengthLimitExceeded:
        raise Damage(f"{path.name} {_TOO_LARGE}, or is corrupt") from None
    except _Fault as fault:
        raise Damage(f"{path.name} {fault}") from None
    except Exception as error:  # Corrupt bytes raise errors of any kind in the decoders.
        raise Damage(f"{path.name} is unreadable ({str(error) or type(error).__name__:.100})") from None


def topics_of(path: Path) -> set[str] | None:
    """Those that an MCAP file's index names; None without an intact one."""
    index = index_of(path)
    return set(map(_topic, index.channels.values())) if index and index.channels else None


def index_of(path: Path) -> Summary | None:
    """None unless `path` is an MCAP file that was closed with an index, and that is intact."""
    with suppress(Exception), path.open("rb") as file:  # As in `read_file`.
        return _read_index(file)
    return None


def header_of(path: Path) -> Header | None:
    """None unless `path` starts as an MCAP file."""
    with suppress(Exception), path.open("rb") as file:  # As in `read_file`.
        first = next(StreamReader(file, record_size_limit=MAX_METADATA_BYTES).records)
        return first if isinstance(first, Header) else None
    return None


def is_own(path: Path) -> bool:
    """Whether PAV wrote this storage file."""
    header = header_of(path)
    return header is not None and header.library == LIBRARY


def is_being_written(path: Path) -> bool:
    """Whether a live process holds this storage file: PAV's writer locks it before the first byte.

    The kernel drops that lock with the process. Asking takes a shared lock for a moment, so that readers
    never take one another for a writer, and need no right to write. `filelock` has no such lock.
    """
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _read_index(file: BinaryIO) -> Summary | None:
    size = file.seek(0, SEEK_END)
    if size < _FOOTER.size:
        return None
    file.seek(-_FOOTER.size, SEEK_END)
    start, _, checksum, magic = _FOOTER.unpack(file.read())
    if magic != MCAP0_MAGIC or not max(0, size - _MAX_CHUNK_BYTES) < start < size:
        return None
    file.seek(start)
    if checksum and checksum != zlib.crc32(file.read()[: -len(MCAP0_MAGIC) - 4]):
        return None
    file.seek(0)
    return SeekingReader(file, record_size_limit=_MAX_CHUNK_BYTES).get_summary()


def _listed_files(metadata: Path) -> list[str]:
    """The parser stops at the end of the list: loading the rest would take longer than reading an episode."""
    with metadata.open("rb") as file:
        parsed = YAML(typ="safe", pure=True).parse(file.read(MAX_METADATA_BYTES))
    depth = 0
    for event in parsed:
        depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
        if depth > _MAX_METADATA_NESTING:
            break
        if depth == 2 and getattr(event, "value", "") == "relative_file_paths":
            if isinstance(next(parsed), events.SequenceStartEvent):
                names = []
                while isinstance(event := next(parsed), events.ScalarEvent):
                    names.append(event.value)
                if isinstance(event, events.SequenceEndEvent):
                    return names
            break
    raise ValueError("no list of files")


def _is_whole(path: Path) -> bool:
    """Whether a storage file is as long as it says."""
    with suppress(OSError, struct.error), path.open("rb") as file:
        if path.suffix == ".db3":
            page_size, pages = struct.unpack(">16xH10xI", file.read(32))
            return bool(0 < pages * (2**16 if page_size == 1 else page_size) <= path.stat().st_size)
        file.seek(-len(MCAP0_MAGIC), SEEK_END)
        return file.read() == MCAP0_MAGIC
    return False


def _read(path: Path, topics: Collection[str], index: Summary | None = None) -> Iterator[RawMessage]:
    path.stat()  # SQLite has no error of its own for a missing file.
    if path.suffix == ".zstd":
        with TemporaryDirectory() as scratch:
            unpacked = Path(scratch, path.stem)
            _unpack_file(path, unpacked)
            if _is_whole(unpacked):
                yield from _read(unpacked, topics)
            else:
                with suppress(Damage):
                    yield from read_file(unpacked, topics)
                raise EndOfFile
    elif (log := Path(f"{path}-wal")).exists():
        # The newest messages of an unclosed database are in its log, and reading that changes both files.
        with TemporaryDirectory() as scratch:
            shutil.copy(log, scratch)
            yield from _read_sqlite(Path(shutil.copy(path, scratch)).as_uri(), topics)
    elif path.suffix == ".db3":
        yield from _read_sqlite(f"{path.resolve().as_uri()}?immutable=1", topics)
    else:
        with path.open("rb") as file:
            yield from _read_mcap(file, topics, index or _read_index(file))


def _unpack_file(path: Path, unpacked: Path) -> None:
    limit = min(_MAX_EXPANSION * path.stat().st_size + 2**30, shutil.disk_usage(unpacked.parent).free // 2)
    with zstandard.open(path, "rb") as source, unpacked.open("wb") as target:
        while block := source.read(2**20):
            if target.tell() > limit:
                raise _Fault(f"unpacks to more than {limit / 1e9:.1f} GB in TMPDIR; unpack it with zstd")
            target.write(block)


def _read_sqlite(uri: str, topics: Collection[str]) -> Iterator[RawMessage]:
    query = (
        "SELECT name, type, timestamp, CASE WHEN length(data) <= ? THEN data END "
        "FROM messages CROSS JOIN topics ON topics.id = topic_id "
        f"WHERE name IN ({','.join('?' * len(topics))}) ORDER BY messages.id"
    )
    with closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Lets a cut file be read as far as it goes.
        for topic, type_name, time, data in database.execute(query, (MAX_MESSAGE_BYTES, *topics)):
            if data is None:
                raise _Fault(_TOO_LARGE)
            yield RawMessage(topic, type_name, time, _unpack_message(data))


def _read_mcap(file: BinaryIO, topics: Collection[str], summary: Summary | None) -> Iterator[RawMessage]:
    schemas, channels = (summary.schemas, summary.channels) if summary else ({}, {})
    for outer in _mcap_records(file, summary, topics):
        for record in _open_chunk(outer) if isinstance(outer, Chunk) else [outer]:
            if isinstance(record, Message):
                if _topic(channel := channels[record.channel_id]) in topics:
                    yield _as_ros_2(record, channel, schemas.get(channel.schema_id))
            elif isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                channels[record.id] = record


def _topic(channel: Channel) -> str:
    """ROS 1 records a topic as it was typed, which may be without the first slash."""
    return "/" + channel.topic.removeprefix("/")


def _as_ros_2(message: Message, channel: Channel, schema: Schema | None) -> RawMessage:
    """`mcap convert` leaves the messages of a ROS 1 bag as they were."""
    type_name, data = schema.name if schema else "", _unpack_message(message.data)
    if channel.message_encoding == "ros1":
        type_name = type_name.replace("/", "/msg/")
        if type_name in TYPES.fielddefs:
            data = bytes(TYPES.ros1_to_cdr(data, type_name))
    elif channel.message_encoding != "cdr":
        raise _Fault(f"holds {channel.message_encoding!r:.40} on {channel.topic}, and no ROS messages")
    return RawMessage(_topic(channel), type_name, message.log_time, data)


def _unpack_message(data: bytes) -> bytes:
    if data.startswith(zstandard.FRAME_HEADER):  # No CDR message starts so.
        data = _decompress("zstd", data, MAX_MESSAGE_BYTES + 1)
    if len(data) > MAX_MESSAGE_BYTES:
        raise _Fault(_TOO_LARGE)
    return data


def _mcap_records(file: BinaryIO, summary: Summary | None, topics: Collection[str]) -> Iterator[McapRecord]:
    """With an index, only the chunks that hold one of `topics`: camera streams cost nothing to pass."""

    def records_from(offset: int) -> Iterator[McapRecord]:
        file.seek(offset)
        return StreamReader(file, offset > 0, emit_chunks=True, record_size_limit=_MAX_CHUNK_BYTES).records

    if not (summary and summary.chunk_indexes and summary.channels):
        file.seek(0)
        if not MCAP0_MAGIC.startswith(file.read(len(MCAP0_MAGIC))):
            raise _Fault("is not an MCAP file")
        yield from records_from(0)
        return
    wanted = {key for key, channel in summary.channels.items() if _topic(channel) in topics}
    for index in summary.chunk_indexes:
        if not index.message_index_offsets or wanted & index.message_index_offsets.keys():
            chunk = next(records_from(index.chunk_start_offset))
            if not isinstance(chunk, Chunk):
                raise _Fault("is corrupt")
            yield chunk


def _open_chunk(chunk: Chunk) -> Iterator[McapRecord]:
    """One record at a time, where the library would build them all first."""
    if chunk.uncompressed_size > _MAX_CHUNK_BYTES:
        raise _Fault(_TOO_LARGE)
    data = _decompress(chunk.compression, chunk.data, chunk.uncompressed_size)
    if len(data) != chunk.uncompressed_size or chunk.uncompressed_crc not in (0, zlib.crc32(data)):
        raise _Fault("is corrupt: a checksum fails")
    end = 0
    while end < len(data):
        opcode, length = _RECORD.unpack_from(data, end)
        start = end + _RECORD.size
        if not length or (end := start + length) > len(data):
            raise _Fault("is corrupt")
        if opcode == Opcode.MESSAGE:
            channel, sequence, time, published = _MESSAGE.unpack_from(data, start)
            yield Message(channel, time, data[start + _MESSAGE.size : end], published, sequence)
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            yield (Schema if opcode == Opcode.SCHEMA else Channel).read(
                ReadDataStream(BytesIO(data[start:end]))
            )


def _decompress(compression: str, data: bytes, limit: int) -> bytes:
    """At most `limit` bytes, whatever size the data claims."""
    if compression == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(limit)
    if compression == "lz4":
        return bytes(lz4.frame.LZ4FrameDecompressor().decompress(data, max_length=limit))
    return data
