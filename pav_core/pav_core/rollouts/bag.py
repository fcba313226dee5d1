"""Episodes to and from rosbag2 bags. An episode keeps its outcome only if all of it is there."""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import time_ns
from typing import Any, Literal, get_args

import numpy as np

from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import (
    LABELLED,
    Boundary,
    Check,
    Decision,
    EpisodeInfo,
    EpisodeRecord,
    ExecutedStep,
    Outcome,
)
from pav_core.records.errors import PavError
from pav_core.records.files import new_folder
from pav_core.records.limits import MAX_CHUNK_LENGTH, check_size
from pav_core.rollouts import messages
from pav_core.rollouts.layout import (
    MAX_EPISODE_STEPS,
    METADATA,
    Allowance,
    addition_number,
    check_episode_bytes,
    episode_path,
)
from pav_core.rollouts.messages import BadMessage
from pav_core.rollouts.storage import Damage, RawMessage, list_files, read_file, topics_of
from pav_core.rollouts.writer import McapFile, add_to_bag, metadata_text

Pictures = Callable[[int], Mapping[str, Image] | None]
"""From a boundary's step to its pictures. Asked once for each boundary, in order."""


@dataclass(frozen=True)
class StoredEpisode:
    record: EpisodeRecord
    """Aborted, with `fault` in its reason, when it is not whole."""
    fault: str
    """Why it is not whole; empty when it is."""
    lost: dict[str, int]
    """Messages that the recorder could not keep, by topic."""
    has_images: bool
    last_time: int
    """ns: when its last message was recorded."""
    lacks_details: bool = False
    """It had format 2, but was recorded from the topics of format 1 alone."""

    @property
    def has_contexts(self) -> bool:
        boundaries = self.record.boundaries.values()
        return bool(boundaries) and all(boundary.context is not None for boundary in boundaries)


@dataclass(frozen=True)
class Bag:
    path: Path
    episodes: list[StoredEpisode]
    damage: str
    """What is wrong with its files; empty when nothing is. Never empty without episodes."""
    recorded_bytes: int = 0
    """What its episodes use of their `Allowance`, before added contexts."""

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


def write_episode(folder: Path, record: EpisodeRecord, pictures: Pictures | None = None) -> Path:
    """Write a new bag in `folder`. It appears whole or not at all, and not if it would pass a size limit.

    `pictures` takes the place of the boundaries' own, so that they need not all be in memory.
    """
    path = episode_path(folder, record.info.episode_id)
    if path.exists():
        raise PavError(f"{path} exists already", "Write to another folder")
    if len(record.steps) > MAX_EPISODE_STEPS:
        raise PavError(f"An episode has more than {MAX_EPISODE_STEPS} steps", "Record shorter episodes")
    for part in (record.info, *record.decisions, *record.boundaries.values()):
        messages.check_sizes(part)
    allowance = Allowance()
    with new_folder(path) as draft:
        with McapFile(recording := draft / f"{path.name}_0.mcap") as file:
            for raw in episode_messages(record, time_ns(), pictures):
                pixels = 0
                if raw.topic == messages.BOUNDARY_TOPIC:
                    pixels = messages.picture_bytes(messages.deserialize(raw.data, raw.type_name))
                allowance.count(record.info.episode_id, raw.topic, len(raw.data), pixels)
                file.write(raw)
            file.finish(sync=False)
        (draft / METADATA).write_text(metadata_text([recording]), encoding="utf-8")
    return path


def episode_messages(
    record: EpisodeRecord, start: int, pictures: Pictures | None = None
) -> Iterator[RawMessage]:
    """What the executor would have published, had the episode started at `start` ns."""
    narrator, time = messages.Narrator(record.info), start
    period = round(1e9 / record.info.control_rate)

    def timed(told: list[tuple[str, bytes]]) -> list[RawMessage]:
        return [RawMessage.of_pav(topic, time, data) for topic, data in told]

    yield from timed(narrator.start(time))
    events: list[Boundary | Check | Decision | ExecutedStep]
    events = [*record.boundaries.values(), *record.checks, *record.decisions, *record.steps]
    for event in sorted(events, key=lambda event: event.step):
        if isinstance(event, ExecutedStep):
            time += event.waited_ticks * period
        elif pictures and isinstance(event, Boundary):
            event = replace(event, images=pictures(event.step))
        yield from timed(narrator.tell(event, time))
        if isinstance(event, ExecutedStep):
            time += (1 + event.slowed_ticks) * period
    yield from timed(narrator.end(record.outcome, record.reason, time))


def read_bag(path: Path, *, images: bool = False) -> Bag:
    """Whatever can be read of a bag from PAV or from `ros2 bag record`. Damage is reported, not raised."""
    try:
        listing = list_files(path)
    except OSError as error:
        return Bag(path, [], f"cannot list it: {error.strerror}")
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
    episodes = assembler.episodes()
    if not episodes and not listing.files:
        damage = ["it has no .mcap or .db3 file"]
    elif not episodes and damage in ([], [listing.fault]):
        damage = [f"it has no message on {messages.EPISODE_TOPIC}; `pav import-bags` takes other topics"]
    return Bag(path, episodes, "; ".join(dict.fromkeys(damage)), assembler.allowance.used)


def read_episode(path: Path, *, images: bool = False) -> EpisodeRecord:
    """The one episode of a bag. If part of it is missing, its outcome is `aborted`."""
    return read_bag(Path(path), images=images).episode().record


@dataclass
class _Encoding:
    """What one run of `pav encode` added to an episode."""

    moment: tuple[int, int]
    """The file's number and the time, which all of its messages share."""
    policy_fingerprint: str = ""
    source: str = ""
    contexts: dict[int, Floats] = field(default_factory=dict)
    size: int = 0


@dataclass
class _Parts:
    info: EpisodeInfo | None = None
    details: Any = None
    census: messages.Census = field(default_factory=messages.Census)
    outcome: Outcome = "unlabelled"
    reason: str = ""
    decisions: dict[int, Decision] = field(default_factory=dict)
    choices: dict[int, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    steps: dict[int, ExecutedStep] = field(default_factory=dict)
    boundaries: dict[int, Boundary] = field(default_factory=dict)
    received_boundaries: int = 0
    pictured: set[int] = field(default_factory=set)
    encoding: _Encoding | None = None
    lost: dict[str, int] = field(default_factory=dict)
    started: bool = False
    fault: str = ""
    last_time: int = 0


class Assembler:
    def __init__(self, *, images: bool) -> None:
        self.allowance = Allowance()
        self._images = images
        self._episodes: dict[str, _Parts] = defaultdict(_Parts)
        self._file = 0
        self._encoded_bytes = 0

    def begin_file(self) -> None:
        self._file += 1

    def add(self, raw: RawMessage) -> None:
        """Take one message on one of `messages.TOPIC_TYPES`; those of different topics in any order."""
        if raw.type_name != messages.TOPIC_TYPES[raw.topic]:
            raise BadMessage(f"{raw.topic} has the type {raw.type_name!r:.80}")
        try:
            if raw.topic == messages.EPISODE_TOPIC:
                messages.check_version(raw.data)
            message = messages.deserialize(raw.data, raw.type_name)
            episode_id = messages.episode_id_of(message)
            size = len(raw.data) - (message.contexts.nbytes if raw.topic == messages.CONTEXTS_TOPIC else 0)
            self.allowance.count(episode_id, raw.topic, size, messages.picture_bytes(message))
            parts = self._episodes[episode_id]
            parts.last_time = max(parts.last_time, raw.time)
            parts.census.note(raw.topic, message)
            if raw.topic in (messages.CONTEXTS_TOPIC, messages.CONTEXT_SOURCE_TOPIC):
                self._encode(parts, raw, message)
            elif getattr(message, "step", 0) > MAX_EPISODE_STEPS:
                parts.fault = f"it is longer than {MAX_EPISODE_STEPS} steps"
            else:
                self._place(parts, raw.topic, message)
        except PavError as error:
            raise BadMessage(_as_clause(error)) from None
        except (ValueError, struct.error) as error:
            raise BadMessage(f"a message on {raw.topic} is malformed ({error!s:.100})") from None

    def forget_labels(self, why: str) -> None:
        """A file that may have held a later label is lost, so no earlier one can be trusted."""
        for parts in self._episodes.values():
            if parts.outcome in LABELLED:
                parts.outcome, parts.reason = "unlabelled", f"{why}, and may have held its label"

    def episodes(self) -> list[StoredEpisode]:
        """Those of which the start or the end was seen."""
        return [_finish(parts.info, parts) for parts in self._episodes.values() if parts.info]

    def _place(self, parts: _Parts, topic: str, message: Any) -> None:
        match topic:
            case messages.STEP_TOPIC:
                parts.steps[message.step] = messages.unpack_step(message)
            case messages.DECISION_TOPIC if len(message.actions) > MAX_CHUNK_LENGTH * message.action_dim:
                parts.fault = f"it has a chunk longer than {MAX_CHUNK_LENGTH} steps"
            case messages.DECISION_TOPIC:
                parts.decisions[message.step] = messages.unpack_decision(message)
            case messages.BOUNDARY_TOPIC:
                parts.boundaries[message.step] = messages.unpack_boundary(message, images=self._images)
                parts.received_boundaries += 1
                if message.images:
                    parts.pictured.add(message.step)
            case messages.CHOICE_TOPIC:
                parts.choices[message.step] = replace(message, chances=message.chances.copy())
            case messages.CHECK_TOPIC:
                parts.checks.append(messages.unpack_check(message))
            case messages.DETAILS_TOPIC:
                parts.details = message
            case messages.EPISODE_TOPIC if message.event == message.START:
                if parts.started:
                    parts.fault = "two episodes have this id"
                parts.info, parts.started = messages.unpack_info(message.info), True
            case messages.EPISODE_TOPIC:
                parts.info = messages.unpack_info(message.info)
                parts.outcome, parts.reason = message.outcome, message.reason
            case messages.LABELS_TOPIC:
                parts.outcome, parts.reason = message.outcome, message.reason
            case messages.LOSSES_TOPIC:
                parts.lost = dict(zip(message.topics, message.counts.tolist(), strict=True))

    def _encode(self, parts: _Parts, raw: RawMessage, message: Any) -> None:
        encoding = parts.encoding
        if not (encoding and encoding.moment == (self._file, raw.time)):
            self._encoded_bytes -= encoding.size if encoding else 0
            encoding = parts.encoding = _Encoding((self._file, raw.time))
        if raw.topic == messages.CONTEXT_SOURCE_TOPIC:
            encoding.source = message.context_source
            return
        encoding.policy_fingerprint = message.policy_fingerprint
        if not 0 < len(message.steps) <= MAX_EPISODE_STEPS + 1:
            raise ValueError(f"it has {len(message.steps)} steps")
        check_size("context width", len(message.contexts) // len(message.steps))
        check_episode_bytes(self.allowance.used + self._encoded_bytes + message.contexts.nbytes)
        encoding.contexts |= messages.unpack_contexts(message)
        encoding.size += message.contexts.nbytes
        self._encoded_bytes += message.contexts.nbytes


def _may_hold_a_label(addition: Path) -> bool:
    topics = topics_of(addition)
    return topics is None or messages.LABELS_TOPIC in topics


def _finish(info: EpisodeInfo, parts: _Parts) -> StoredEpisode:
    if parts.details:
        info = messages.with_details(info, parts.details)
    decisions = [
        messages.with_choice(decision, parts.choices[step]) if step in parts.choices else decision
        for step, decision in sorted(parts.decisions.items())
    ]
    boundaries = dict(sorted(parts.boundaries.items()))
    if encoding := parts.encoding:
        info = replace(info, policy_fingerprint=encoding.policy_fingerprint, context_source=encoding.source)
        contexts = encoding.contexts
        decisions = [replace(each, context=contexts.get(each.step)) for each in decisions]
        boundaries = {step: replace(each, context=contexts.get(step)) for step, each in boundaries.items()}
    steps = [parts.steps[step] for step in sorted(parts.steps)]
    record = EpisodeRecord(info, decisions, steps, boundaries, parts.outcome, parts.reason, parts.checks)
    if fault := parts.fault or _missing(parts) or _invalid(record):
        record.reason = f"{record.reason.rstrip('.')}; {fault}" if record.outcome == "aborted" else fault
        record.outcome = "aborted"
    has_images = bool(boundaries) and parts.pictured == boundaries.keys()
    lacks_details = parts.census.lacks_all_details
    return StoredEpisode(record, fault, parts.lost, has_images, parts.last_time, lacks_details)


def _missing(parts: _Parts) -> str:
    if parts.census.announced is None:
        return f"its recording stops after {len(parts.steps)} steps, before its end"
    found = messages.Counts(len(parts.decisions), len(parts.steps), parts.received_boundaries)
    return parts.census.shortfall(found, choices=len(parts.choices), checks=len(parts.checks))


def _invalid(record: EpisodeRecord) -> str:
    if record.outcome not in get_args(Outcome):
        return f"its outcome {record.outcome!r:.40} is unknown"
    try:
        for part in (record.info, *record.decisions, *record.boundaries.values()):
            messages.check_sizes(part)
    except PavError as error:
        return _as_clause(error)
    arrays = [array for step in record.steps for array in (step.target, step.measured)]
    arrays += [decision.actions.ravel() for decision in record.decisions]
    arrays += [boundary.state for boundary in record.boundaries.values()]
    contexts = (boundary.context for boundary in record.boundaries.values() if boundary.context is not None)
    if not all(np.isfinite(array).all() for array in (np.concatenate([[], *arrays]), *contexts)):
        return "it holds NaN or infinity"
    return ""


def _as_clause(error: PavError) -> str:
    return error.cause[0].lower() + error.cause[1:]
