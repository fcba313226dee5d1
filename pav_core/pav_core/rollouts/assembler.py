"""Puts episodes together from their messages, and finds what is missing or wrong in each."""

import struct
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import (
    DRY_RUN,
    Boundary,
    Check,
    Decision,
    EpisodeInfo,
    EpisodeRecord,
    ExecutedStep,
    Outcome,
)
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_CHUNK_LENGTH, check_size
from pav_core.rollouts import messages
from pav_core.rollouts.layout import (
    MAX_EPISODE_STEPS,
    Allowance,
    check_episode_bytes,
)
from pav_core.rollouts.messages import BadMessage
from pav_core.rollouts.storage import RawMessage


@dataclass(frozen=True)
class StoredEpisode:
    record: EpisodeRecord
    """A damaged one is aborted, with the damage in its reason."""
    lost: dict[str, int]
    """Messages that the recorder could not keep, by topic."""
    has_images: bool
    start_time: int
    """ns since 1970. Before format 3, when its first message was recorded, which may be simulated time."""
    last_time: int
    """ns: when its last message was recorded."""
    unrecorded: list[str]
    """Topics of its format that whoever recorded it left out. It reads as the older format that remains."""
    announced: dict[str, int]
    """How many messages its end says that each topic had."""
    chunk_length: int
    """Actions in its longest chunk; 0 without a query."""

    @property
    def has_contexts(self) -> bool:
        boundaries = self.record.boundaries.values()
        return bool(boundaries) and all(boundary.context is not None for boundary in boundaries)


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
    notes: Any = None
    census: messages.Census = field(default_factory=messages.Census)
    outcome: Outcome | None = None
    reason: str = ""
    decisions: dict[int, Decision] = field(default_factory=dict)
    choices: dict[int, Any] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    steps: dict[int, ExecutedStep] = field(default_factory=dict)
    boundaries: dict[int, Boundary] = field(default_factory=dict)
    received_boundaries: int = 0
    pictured: set[int] = field(default_factory=set)
    encoding: _Encoding | None = None
    lost: dict[str, int] = field(default_factory=dict)
    started: bool = False
    is_dry_run: bool = False
    fault: str = ""
    was_stopped: bool = False
    """The recorder closed its bag without its end, and said why."""
    first_time: int | None = None
    last_time: int = 0


class Assembler:
    """Takes the messages of one bag, file by file. Without `images`, boundaries drop their pictures."""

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
            parts.first_time = raw.time if parts.first_time is None else parts.first_time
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
            if parts.outcome != "unlabelled":
                parts.outcome, parts.reason = "unlabelled", f"{why}, and may have held its label"

    def episodes(self, *, is_unclosed: bool = False, is_being_written: bool = False) -> list[StoredEpisode]:
        """Those of which the start or the end was seen. `is_unclosed` is `Listing.is_unclosed`."""
        episodes = []
        for parts in self._episodes.values():
            if parts.info:
                record = _record(parts.info, parts)
                record.is_being_written = is_being_written
                _judge(record, parts, is_unclosed)
                episodes.append(_stored(record, parts))
        return episodes

    def outlines(self) -> list[StoredEpisode]:
        """The episodes that have ended, with no check that their messages are there."""
        ended = (parts for parts in self._episodes.values() if parts.census.has_ended and not parts.fault)
        return [_stored(_record(parts.info, parts), parts) for parts in ended if parts.info]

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
            case messages.REASON_TOPIC:
                parts.reasons[message.step] = message.text
            case messages.CHECK_TOPIC:
                parts.checks.append(messages.unpack_check(message))
            case messages.DETAILS_TOPIC:
                parts.details = message
            case messages.NOTES_TOPIC:
                parts.notes = replace(message, chances=message.chances.copy())
            case messages.EPISODE_TOPIC if message.event == message.START:
                if parts.started:
                    parts.fault = "two episodes have this id"
                parts.info, parts.started = messages.unpack_info(message.info), True
                parts.is_dry_run = message.reason == DRY_RUN
            case messages.EPISODE_TOPIC:
                parts.info = messages.unpack_info(message.info)
                parts.outcome, parts.reason = message.outcome, message.reason
            case messages.LABELS_TOPIC:
                parts.outcome, parts.reason = message.outcome, message.reason
                parts.was_stopped |= self._file == 1 and message.outcome == "aborted"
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


def _record(info: EpisodeInfo, parts: _Parts) -> EpisodeRecord:
    if parts.details:
        info = messages.with_details(info, parts.details)
    if parts.notes:
        info = messages.with_notes(info, parts.notes)
    decisions = []
    for step, decision in sorted(parts.decisions.items()):
        if step in parts.choices:
            decision = messages.with_choice(decision, parts.choices[step])
        if step in parts.reasons:
            decision = replace(decision, choice=replace(decision.choice, reason=parts.reasons[step]))
        decisions.append(decision)
    boundaries = dict(sorted(parts.boundaries.items()))
    if encoding := parts.encoding:
        info = replace(info, policy_fingerprint=encoding.policy_fingerprint, context_source=encoding.source)
        contexts = encoding.contexts
        decisions = [replace(each, context=contexts.get(each.step)) for each in decisions]
        boundaries = {step: replace(each, context=contexts.get(step)) for step, each in boundaries.items()}
    steps = [parts.steps[step] for step in sorted(parts.steps)]
    outcome = "aborted" if parts.outcome is None else parts.outcome
    return EpisodeRecord(info, decisions, steps, boundaries, outcome, parts.reason, parts.checks)


def _judge(record: EpisodeRecord, parts: _Parts, is_unclosed: bool) -> None:
    """Tell an episode that was stopped short, which is whole as far as it ran, from one that is damaged."""
    if parts.census.has_ended:
        missing = parts.census.shortfall(_found(parts))
    else:
        missing = f"its recording stops after {len(parts.steps)} steps, before its end"
        if is_unclosed or parts.was_stopped:
            record.reason, missing = missing if parts.outcome is None else record.reason, ""
    if parts.is_dry_run and not record.is_dry_run:
        record.reason = DRY_RUN + record.reason
    record.damage = parts.fault or missing or _invalid(record)
    if record.damage:
        earlier = record.reason.rstrip(".") if record.outcome == "aborted" else ""
        record.outcome, record.reason = "aborted", "; ".join(filter(None, [earlier, record.damage]))


def _found(parts: _Parts) -> dict[str, int]:
    return {
        messages.DECISION_TOPIC: len(parts.decisions),
        messages.STEP_TOPIC: len(parts.steps),
        messages.BOUNDARY_TOPIC: parts.received_boundaries,
        messages.CHOICE_TOPIC: len(parts.choices),
        messages.CHECK_TOPIC: len(parts.checks),
        messages.REASON_TOPIC: len(parts.reasons),
    }


def _stored(record: EpisodeRecord, parts: _Parts) -> StoredEpisode:
    lengths = (len(decision.actions) for decision in record.decisions)
    return StoredEpisode(
        record,
        lost=parts.lost,
        has_images=bool(record.boundaries) and parts.pictured == record.boundaries.keys(),
        start_time=parts.notes.wall_time if parts.notes else parts.first_time or 0,
        last_time=parts.last_time,
        unrecorded=parts.census.unrecorded,
        announced=parts.census.announced,
        chunk_length=max(lengths, default=parts.notes.chunk_length if parts.notes else 0),
    )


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
