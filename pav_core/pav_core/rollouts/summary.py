"""What each episode of a folder came to, read without its steps and kept up to date as the folder changes.

The bags are the only truth. Nothing is stored beside them, so any number of processes may write, label and
read in one folder.
"""

import json
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from time import time_ns
from typing import get_args

from pav_core.records.episode import EpisodeInfo, Outcome, Result, counts_as, why_not_counted
from pav_core.rollouts import messages
from pav_core.rollouts.assembler import Assembler, StoredEpisode
from pav_core.rollouts.bag import read_bag
from pav_core.rollouts.layout import (
    MAX_METADATA_BYTES,
    METADATA,
    addition_number,
    in_writing_order,
    is_storage_file,
)
from pav_core.rollouts.storage import Damage, index_of, is_being_written, read_file

_SKIMMED_TOPICS = (*messages.SUMMARY_TOPICS, messages.CONTEXTS_TOPIC, messages.CONTEXT_SOURCE_TOPIC)
"""Added contexts are among them because they change the episode's info."""
_CLOCK_GRAIN = 2 * 10**9
"""ns: on the coarsest file systems, two changes this close can leave a folder with the same time."""


@dataclass(frozen=True)
class EpisodeSummary:
    path: Path
    """Its bag."""
    info: EpisodeInfo
    start_time: int
    """ns since 1970."""
    outcome: Outcome
    """With any later label."""
    reason: str
    counts_as: Result | None
    """By the rule of `records.episode.counts_as`."""
    why_not_counted: str
    queries: int
    steps: int
    chunk_length: int
    """Actions in its longest chunk; 0 without a query."""
    is_being_written: bool = False
    damage: str = ""


def summarize(bag: Path) -> list[EpisodeSummary]:
    """One summary for each episode of a bag; none if it cannot be read.

    A closed bag that PAV wrote in format 3 is summarized from its index and its first and last messages. That
    finds a file that is cut or missing, but not a changed byte among the steps. Any other bag is read whole.
    """
    try:
        if episode := _skim(bag):
            record, told = episode.record, episode.announced
            ending = record.outcome, record.reason, told[messages.DECISION_TOPIC]
            return [
                EpisodeSummary(
                    bag,
                    record.info,
                    episode.start_time,
                    record.outcome,
                    record.reason,
                    counts_as(*ending),
                    why_not_counted(*ending),
                    told[messages.DECISION_TOPIC],
                    told[messages.STEP_TOPIC],
                    episode.chunk_length,
                )
            ]
    except (OSError, ValueError, LookupError, TypeError, RecursionError, Damage, messages.BadMessage):
        pass  # Reading it whole tells what is wrong.
    return [summary_of(bag, episode) for episode in read_bag(bag).episodes]


def summary_of(bag: Path, episode: StoredEpisode) -> EpisodeSummary:
    """Of an episode that has been read whole."""
    record = episode.record
    return EpisodeSummary(
        bag,
        record.info,
        episode.start_time,
        record.outcome,
        record.reason,
        record.counts_as,
        record.why_not_counted,
        len(record.decisions),
        len(record.steps),
        episode.chunk_length,
        record.is_being_written,
        record.damage,
    )


def _skim(bag: Path) -> StoredEpisode | None:
    """The outline of a bag's only episode, if its files' indexes count all that its end announces."""
    # PAV writes its metadata as JSON, which is read ten times faster than as YAML.
    with (bag / METADATA).open("rb") as metadata:
        files = json.loads(metadata.read(MAX_METADATA_BYTES))["rosbag2_bagfile_information"][
            "relative_file_paths"
        ]
    if files != in_writing_order(set(filter(is_storage_file, os.listdir(bag)))):
        return None
    if [addition_number(name) for name in files] != list(range(len(files))):
        return None
    assembler, found = Assembler(images=False), Counter[str]()
    for file in (bag / name for name in files):
        if not ((index := index_of(file)) and index.statistics):
            return None
        for key, channel in index.channels.items():
            found[channel.topic] += index.statistics.channel_message_counts.get(key, 0)
        if not found[messages.NOTES_TOPIC]:
            return None
        assembler.begin_file()
        for message in read_file(file, _SKIMMED_TOPICS, index):
            assembler.add(message)
    outlines = assembler.outlines()
    if len(outlines) != 1 or any(found[topic] != 2 for topic in messages.SUMMARY_TOPICS[:3]):
        return None
    is_whole = all(found[topic] == count for topic, count in outlines[0].announced.items())
    return outlines[0] if is_whole and outlines[0].record.outcome in get_args(Outcome) else None


@dataclass
class _Folder:
    """What was found in one folder, which may be a bag."""

    changed: int = 0
    """ns: its time of last change, when it was listed."""
    is_settled: bool = False
    """Whether every later change to it will also change that time."""
    children: list[str] = field(default_factory=list)
    files: object = None
    """The names, sizes and times of a bag's files, and whether a writer held them."""
    episodes: list[EpisodeSummary] = field(default_factory=list)


class FolderIndex:
    """The episodes at any depth under a folder, which need not exist yet. Use it from one thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.episodes: list[EpisodeSummary] = []
        """Oldest first. Of copies of an episode, the one that is whole and was labelled last."""
        self._folders: dict[tuple[int, int], tuple[str, _Folder]] = {}
        """By device and inode, so that a link leads to no folder twice."""
        self.refresh()

    def refresh(self) -> bool:
        """Notice bags that are new, finished, relabelled, killed or removed. Return whether any was.

        It costs one `stat` for each folder, and reads only the bags that have changed.
        """
        before, found = self._folders, {}
        pending, has_changed = [str(self.folder)], False
        while pending:
            path = pending.pop()
            try:
                status = os.stat(path)
            except OSError:
                continue
            if (key := (status.st_dev, status.st_ino)) in found:
                continue
            known = before.get(key)
            if known is None or known[0] != path:
                known, has_changed = (path, _Folder()), has_changed or known is not None
            found[key], folder = known, known[1]
            if not folder.is_settled or folder.changed != status.st_ctime_ns:
                has_changed |= _look_again(path, folder, status.st_ctime_ns)
            pending += folder.children
        self._folders = found
        if not (has_changed or any(before[key][1].episodes for key in before.keys() - found.keys())):
            return False
        earlier, self.episodes = self.episodes, self._each_once()
        return self.episodes != earlier

    def _each_once(self) -> list[EpisodeSummary]:
        best: dict[tuple[int, str], EpisodeSummary] = {}
        for _, folder in self._folders.values():
            for episode in folder.episodes:
                first = best.setdefault(key := (episode.start_time, episode.info.episode_id), episode)
                if first is not episode and _rank(episode) > _rank(first):
                    best[key] = episode
        return [best[key] for key in sorted(best)]


def _look_again(path: str, folder: _Folder, changed: int) -> bool:
    """List a folder, and read it if it is a bag whose files have changed. Return whether they had."""
    is_old = time_ns() - changed > _CLOCK_GRAIN
    children, files = [], {}
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_dir():
                    if not entry.name.startswith("."):
                        children.append(entry.path)
                elif entry.name == METADATA or is_storage_file(entry.name):
                    status = entry.stat()
                    files[entry.name] = status.st_size, status.st_mtime_ns
    except OSError:  # It is being removed, or may not be read.
        is_old = False
    is_live = METADATA not in files and any(is_being_written(Path(path, name)) for name in files)
    # A growing file is not read again: its episode cannot count before it has ended.
    is_still_live = is_live and any(each.is_being_written for each in folder.episodes)
    has_changed = not is_still_live and (files, is_live) != folder.files
    if has_changed:
        folder.files, folder.episodes = (files, is_live), summarize(Path(path)) if files else []
    # A file that is still written or copied changes with no change to its folder.
    is_whole = (
        METADATA in files and bool(folder.episodes) and not any(each.damage for each in folder.episodes)
    )
    folder.changed, folder.children = changed, sorted(children, reverse=True)
    folder.is_settled = is_old and (is_whole or not files)
    return has_changed


def _rank(episode: EpisodeSummary) -> tuple[bool, int, int]:
    """Among copies of one episode. Each label adds a file."""
    return not episode.damage, episode.steps, sum(1 for _ in episode.path.glob("pav-added*"))
