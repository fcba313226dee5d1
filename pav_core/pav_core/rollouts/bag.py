"""Episodes to and from rosbag2 bags."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import time_ns
from typing import Literal

from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.rollouts import messages
from pav_core.rollouts.assembly import Assembler, StoredEpisode
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, addition_number, episode_path
from pav_core.rollouts.storage import Damage, RawMessage, list_files, read_file
from pav_core.rollouts.writer import McapFile, add_to_bag, write_metadata


@dataclass(frozen=True)
class Bag:
    path: Path
    episodes: list[StoredEpisode]
    damage: str
    """What is wrong with its files; empty when nothing is. Never empty without episodes."""

    @property
    def status(self) -> Literal["read", "recovered", "skipped"]:
        if not self.episodes:
            return "skipped"
        return "recovered" if self.damage or any(episode.fault for episode in self.episodes) else "read"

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

    def add(self, topic: str, data: bytes) -> None:
        """Add one message, after all the others, in one atomic step."""
        self.check_writable()
        time = max(episode.last_time for episode in self.episodes) + 1
        add_to_bag(self.path, RawMessage.of_pav(topic, time, data))


def write_episode(folder: Path, record: EpisodeRecord) -> Path:
    """Write a new bag in `folder`. It appears whole or not at all."""
    path = episode_path(folder, record.info.episode_id)
    if path.exists():
        raise PavError(f"{path} exists already", "Write to another folder")
    if len(record.steps) > MAX_EPISODE_STEPS:
        raise PavError(f"An episode has more than {MAX_EPISODE_STEPS} steps", "Record shorter episodes")
    draft = folder / f".{path.name}.{os.getpid()}.draft"
    draft.mkdir(parents=True)
    try:
        recording = draft / f"{path.name}_0.mcap"
        with McapFile(recording) as file:
            for message in episode_messages(record, time_ns()):
                file.write(message)
            file.finish(sync=False)
        write_metadata(draft, [recording])
        return draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def episode_messages(record: EpisodeRecord, start: int) -> Iterator[RawMessage]:
    """What the executor would have published, had the episode started at `start` ns."""
    info, time = record.info, start
    period = round(1e9 / info.control_rate)
    decisions = {decision.step: decision for decision in record.decisions}
    steps = {step.step: step for step in record.steps}

    def on(topic: str, data: bytes) -> RawMessage:
        return RawMessage.of_pav(topic, time, data)

    yield on(messages.EPISODE_TOPIC, messages.pack_start(info, time))
    for index in sorted({*record.boundaries, *decisions, *steps}):
        if boundary := record.boundaries.get(index):
            yield on(messages.BOUNDARY_TOPIC, messages.pack_boundary(info.episode_id, boundary, time))
        if decision := decisions.get(index):
            yield on(messages.DECISION_TOPIC, messages.pack_decision(info.episode_id, decision, time))
        if step := steps.get(index):
            time += step.waited_ticks * period
            yield on(messages.STEP_TOPIC, messages.pack_step(info.episode_id, step, time))
            time += period
    counts = messages.Counts(len(record.decisions), len(record.steps), len(record.boundaries))
    yield on(messages.EPISODE_TOPIC, messages.pack_end(info, record.outcome, record.reason, counts, time))


def read_bag(path: Path, *, images: bool = False) -> Bag:
    """Whatever can be read of a bag from PAV or from `ros2 bag record`. Damage is reported, not raised."""
    try:
        listing = list_files(path)
    except OSError as error:
        return Bag(path, [], f"cannot list it: {error.strerror}")
    assembler = Assembler(images=images)
    damage = [listing.fault] if listing.fault else []
    for file in listing.files:
        try:
            for message in read_file(file, messages.TOPIC_TYPES):
                assembler.add(message)
        except (Damage, messages.BadMessage) as error:
            damage.append(str(error))
            if addition_number(file.name):
                assembler.forget_labels(str(error))
    episodes = assembler.episodes()
    if not episodes and not listing.files:
        damage = ["it has no .mcap or .db3 file"]
    elif not episodes and damage in ([], [listing.fault]):
        damage = [f"it has no message on {messages.EPISODE_TOPIC}; `pav import-bags` takes other topics"]
    return Bag(path, episodes, "; ".join(damage))


def read_episode(path: Path, *, images: bool = False) -> EpisodeRecord:
    """The one episode of a bag. If part of it is missing, its outcome is `aborted`."""
    return read_bag(Path(path), images=images).episode().record
