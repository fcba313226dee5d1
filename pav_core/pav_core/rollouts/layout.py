"""The files of a bag, and the limits on what they hold.

A recording is never rewritten. A label or a set of contexts goes into a small numbered file beside it.
"""

import hashlib
import re
from collections import Counter
from pathlib import Path

from pav_core.records.errors import PavError

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_EPISODE_STEPS = 10_000
MAX_METADATA_BYTES = 2**20
MAX_EPISODE_BYTES = 2**30
"""Of the messages of an episode, or of all the episodes in one bag, with their pictures aside."""
MAX_PICTURE_BYTES = 8 * 2**30
"""Of an episode's pictures, which are read one boundary at a time."""
MAX_ADDITIONS = 9999
_MAX_PLAIN_BYTES = 4 * 2**20
"""Of one message with its pictures aside: more than the widest context, state and chunk together."""
_BYTES_OF_OBJECTS = 1024
"""What holding a message costs beside its content."""
_CLOSING_BYTES = 2**20
"""Kept free by a writer for the episode's labels and end."""

METADATA = "metadata.yaml"
UNCLOSED = "pav-unclosed"
"""An empty file that a bag holds until its writer closes it. It tells a killed writer from a cut copy."""
STORAGE_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ADDITION = re.compile(r"pav-added[_-]([1-9]\d{0,3})\.mcap")


class Allowance:
    """What a bag's episodes have used of the limits. Writers and the reader count alike."""

    def __init__(self) -> None:
        self.used = 0
        self._pictures: Counter[str] = Counter()

    def has_room(self, episode_id: str, size: int, pictures: int) -> bool:
        """Whether `size` more bytes, of which `pictures` are pixels, leave enough to end the episode."""
        return (
            self.used + size - pictures + _CLOSING_BYTES <= MAX_EPISODE_BYTES
            and self._pictures[episode_id] + pictures <= MAX_PICTURE_BYTES
        )

    def count(self, episode_id: str, topic: str, size: int, pictures: int = 0) -> None:
        """One message of `size` bytes, of which `pictures` are pixels."""
        if size - pictures > _MAX_PLAIN_BYTES:
            raise PavError(
                f"A message on {topic} holds {(size - pictures) >> 20} MiB beside any pictures "
                f"(at most {_MAX_PLAIN_BYTES >> 20})",
                "Record narrower contexts, states and chunks",
            )
        self.used += size - pictures + _BYTES_OF_OBJECTS
        check_episode_bytes(self.used)
        self._pictures[episode_id] += pictures
        if self._pictures[episode_id] > MAX_PICTURE_BYTES:
            raise PavError(
                f"An episode holds more than {MAX_PICTURE_BYTES >> 30} GiB of pictures",
                "Record smaller pictures, or shorter episodes",
            )


def check_episode_bytes(size: int) -> None:
    if size > MAX_EPISODE_BYTES:
        raise PavError(
            f"One bag's episodes take more than {MAX_EPISODE_BYTES / 2**30:g} GiB beside their pictures",
            "Use narrower contexts, or shorter episodes in bags of their own",
        )


def episode_path(folder: Path, episode_id: str) -> Path:
    """Where an episode's bag goes: directly in `folder`, whatever the id holds."""
    name = re.sub(r"[^A-Za-z0-9_.-]|^[.-]", "_", episode_id)[:100]
    if name != episode_id or not name:
        name += "_" + hashlib.sha256(episode_id.encode(errors="replace")).hexdigest()[:8]
    return folder / name


def is_storage_file(name: str) -> bool:
    return name.endswith(STORAGE_SUFFIXES) and not name.startswith(".")


def addition_name(number: int, *, part_of_bag: bool) -> str:
    """rosbag2 takes a file for part of a bag when its name ends in an underscore and a number."""
    return f"pav-added{'_' if part_of_bag else '-'}{number}.mcap"


def addition_number(name: str) -> int:
    """Counts from 1; 0 for a file of the recording itself."""
    match = _ADDITION.fullmatch(name)
    return int(match[1]) if match else 0


def in_writing_order(names: set[str]) -> list[str]:
    def position(name: str) -> tuple[int, list[str]]:
        return addition_number(name), [part.zfill(20) for part in re.split(r"(\d+)", name)]

    return sorted(names, key=position)
