"""The files of a bag, and the limits on what they hold.

A recording is never rewritten. A label or a set of contexts goes into a small numbered file beside it.
"""

import hashlib
import re
from pathlib import Path

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_EPISODE_STEPS = 10_000
MAX_METADATA_BYTES = 2**20

METADATA = "metadata.yaml"
STORAGE_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ADDITION = re.compile(r"pav-added[_-]([1-9]\d{0,3})\.mcap")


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
