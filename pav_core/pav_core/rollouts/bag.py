"""Episodes to and from rosbag2 bags."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from time import time_ns
from typing import Literal

from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import (
    Boundary,
    EpisodeRecord,
)
from pav_core.records.errors import PavError
from pav_core.records.files import new_folder
from pav_core.records.limits import check_size
from pav_core.rollouts import messages
from pav_core.rollouts.assembler import Assembler, StoredEpisode
from pav_core.rollouts.layout import (
    METADATA,
    addition_number,
    check_episode_bytes,
    episode_path,
)
from pav_core.rollouts.messages import BadMessage
from pav_core.rollouts.packing import Packer, StepClock
from pav_core.rollouts.storage import Damage, RawMessage, is_being_written, list_files, read_file, topics_of
from pav_core.rollouts.writer import McapFile, add_to_bag, metadata_text

Pictures = Callable[[int], Mapping[str, Image] | None]
"""From a boundary's step to its pictures. Asked once for each boundary, in order."""


@dataclass(frozen=True)
class Bag:
    """What could be read of one bag."""

    path: Path
    episodes: list[StoredEpisode]
    damage: str
    """What is wrong with its files; empty when nothing is. Never empty without episodes."""
    recorded_bytes: int = 0
    """What its episodes use of their `Allowance`, before added contexts."""
    is_being_written: bool = False

    @property
    def status(self) -> Literal["read", "recovered", "skipped"]:
        if not self.episodes:
            return "skipped"
        return (
            "recovered" if self.damage or any(episode.record.damage for episode in self.episodes) else "read"
        )

    def messages(self, topics: Collection[str]) -> Iterator[RawMessage]:
        """Read the sound messages on `topics` again, one at a time."""
        for file in list_files(self.path).files:
            with suppress(Damage):
                yield from read_file(file, topics)

    def episode(self, episode_id: str | None = None) -> StoredEpisode:
        """The episode of that id, or else the only one."""
        if not self.episodes:
            raise PavError(f"{self.path} holds no episode: {self.damage}", "Name one bag's folder")
        found = [each for each in self.episodes if episode_id in (None, each.record.info.episode_id)]
        if len(found) != 1:
            cause = f"{len(found)} episodes" if found else f"no episode {episode_id!r}"
            raise PavError(f"{self.path} holds {cause}", "Name one by the id that `pav inspect` shows")
        return found[0]

    def check_writable(self) -> None:
        if not self.path.is_dir():
            raise PavError(f"{self.path} is a single file", "Move it into a folder of its own, and name that")
        if self.is_being_written:
            raise PavError(f"{self.path} is still being written", "Try again when its episode has ended")

    def add(self, topic: str, data: bytes) -> None:
        """Add one message, after all the others, in one atomic step."""
        self._add(iter([(topic, data)]))

    def add_contexts(
        self, episode_id: str, policy_fingerprint: str, contexts: Mapping[int, Floats], source: str = ""
    ) -> None:
        """Replace all of an episode's contexts in one atomic step: a (C,) array for each boundary's step."""
        width = len(next(iter(contexts.values())))
        check_size("context width", width)
        rows = sum(len(episode.record.boundaries) for episode in self.episodes)
        check_episode_bytes(self.recorded_bytes + 4 * width * max(rows, len(contexts)))
        self._add(messages.tell_contexts(episode_id, policy_fingerprint, contexts, source))

    def _add(self, told: Iterator[tuple[str, bytes]]) -> None:
        self.check_writable()
        time = max(episode.last_time for episode in self.episodes) + 1
        added = (RawMessage.of_pav(topic, time, data) for topic, data in told)
        add_to_bag(self.path, next(added), added)


def write_episode(
    folder: Path, record: EpisodeRecord, pictures: Pictures | None = None, *, start_time: int | None = None
) -> Path:
    """Write a new bag in `folder`. It appears whole or not at all. At a size limit it keeps what fits.

    `pictures` takes the place of the boundaries' own, so that they need not all be in memory.
    `start_time` is when the episode began, in ns since 1970; by default, now.
    """
    path = episode_path(folder, record.info.episode_id)
    if path.exists():
        raise PavError(f"{path} exists already", "Write to another folder")
    packer = Packer(record.info, start_time or time_ns())
    with new_folder(path) as draft:
        with McapFile(recording := draft / f"{path.name}_0.mcap") as file:
            for raw in chain(packer.start(), chain.from_iterable(map(packer.add, _events(record, pictures)))):
                file.write(raw)
            for raw in packer.end(record.outcome, record.reason):
                file.write(raw)
            file.finish(sync=False)
        (draft / METADATA).write_text(metadata_text([recording]), encoding="utf-8")
    return path


def episode_messages(record: EpisodeRecord, start: int) -> Iterator[RawMessage]:
    """What the executor would have published, had the episode started at `start` ns."""
    narrator, clock = messages.Narrator(record.info, start), StepClock(start, record.info.control_rate)

    def timed(told: messages.Told, stamp: int) -> list[RawMessage]:
        return [RawMessage.of_pav(topic, stamp, data) for topic, data in told]

    yield from timed(narrator.start(start), start)
    for event in _events(record):
        stamp = clock.stamp(event)
        yield from timed(narrator.tell(event, stamp), stamp)
    yield from timed(narrator.end(record.outcome, record.reason, clock.now), clock.now)


def _events(record: EpisodeRecord, pictures: Pictures | None = None) -> Iterator[messages.Event]:
    """In the order in which they happened."""
    seen: list[messages.Event] = [*record.boundaries.values(), *record.checks]
    for event in sorted([*seen, *record.decisions, *record.steps], key=lambda event: event.step):
        yield (
            replace(event, images=pictures(event.step)) if pictures and isinstance(event, Boundary) else event
        )


def read_bag(path: Path, *, images: bool = False) -> Bag:
    """Whatever can be read of a bag from PAV or from `ros2 bag record`. Damage is reported, not raised."""
    try:
        listing = list_files(path)
    except OSError as error:
        return Bag(path, [], f"cannot list it: {error.strerror}")
    is_unclosed = listing.is_unclosed
    # Asked first: by the time that the reading is done, the writer may have ended the episode and gone.
    is_live = is_unclosed and is_being_written(listing.files[0])
    assembler = Assembler(images=images)
    damage = [listing.fault] if listing.fault else []
    for file in listing.files:
        assembler.begin_file()
        try:
            for message in read_file(file, messages.TOPIC_TYPES):
                assembler.add(message)
        except (Damage, BadMessage) as error:
            damage.append(str(error))
            if addition_number(file.name) and _may_hold_a_label(file):
                assembler.forget_labels(str(error))
    episodes = assembler.episodes(is_unclosed=is_unclosed, is_being_written=is_live)
    if is_live:
        damage = ["it is still being written"]
    elif not episodes and not listing.files:
        damage = ["it has no .mcap or .db3 file"]
    elif not episodes and damage in ([], [listing.fault]):
        damage = [f"it has no message on {messages.EPISODE_TOPIC}; `pav import-bags` takes other topics"]
    return Bag(path, episodes, "; ".join(dict.fromkeys(damage)), assembler.allowance.used, is_live)


def read_episode(path: Path, *, images: bool = False) -> EpisodeRecord:
    """The one episode of a bag. If it is damaged, or stops before its end unlabelled, it is `aborted`."""
    return read_bag(Path(path), images=images).episode().record


def _may_hold_a_label(addition: Path) -> bool:
    topics = topics_of(addition)
    return topics is None or messages.LABELS_TOPIC in topics
