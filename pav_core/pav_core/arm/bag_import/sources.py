"""Tells the parts of one split recording from separate recordings that lie in one folder."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pav_core.rollouts.layout import addition_number
from pav_core.rollouts.storage import Damage, list_files, read_file

_MAX_GAP = 10**9
"""ns between the last joint state of one part of a recording and the first of the next."""
_PART = re.compile(r"(.*)_(\d+)\.(?:mcap|db3)(?:\.zstd)?")


class Source(NamedTuple):
    """One recording."""

    path: Path
    """Its folder if it has one to itself, or else its first file."""
    files: list[Path]


def sources_in(bag: Path, joint_topic: str) -> list[Source]:
    """rosbag2 numbers the parts of a recording, but people number their recordings too.

    So without a metadata.yaml to vouch for them, files belong together only if the times on `joint_topic`
    run on from one into the next.
    """
    listing = list_files(bag)
    groups: list[list[Path]] = []
    for file in listing.files:
        if addition_number(file.name):
            continue
        if groups and _continues(groups[-1], file, joint_topic if listing.fault else None):
            groups[-1].append(file)
        else:
            groups.append([file])
    if len(groups) < 2:
        return [Source(bag, groups[0] if groups else [])]
    return [Source(files[0], files) for files in groups]


def _continues(earlier: list[Path], file: Path, joint_topic: str | None) -> bool:
    first, last, this = (_PART.fullmatch(path.name) for path in (earlier[0], earlier[-1], file))
    if not (first and last and this and last[1] == this[1]):
        return False
    # What is left of a recording that has lost a part must not pass for whole episodes.
    if joint_topic is None or (int(first[2]) == 0 and int(this[2]) > int(last[2]) + 1):
        return True
    before, after = _times(earlier[-1], joint_topic), _times(file, joint_topic)
    return not (before and after) or abs(after[0] - before[-1]) <= _MAX_GAP


def _times(file: Path, topic: str) -> list[int]:
    times = []
    with suppress(Damage):  # The import itself will name it.
        for message in read_file(file, [topic]):
            times.append(message.time)
    return times
