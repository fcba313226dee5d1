"""From a bag's messages to episodes. An episode keeps its outcome only if all of it is there."""

import struct
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import (
    LABELLED,
    Boundary,
    Decision,
    EpisodeInfo,
    EpisodeRecord,
    ExecutedStep,
    Outcome,
)
from pav_core.records.limits import MAX_CHUNK_LENGTH
from pav_core.rollouts import messages
from pav_core.rollouts.layout import MAX_EPISODE_STEPS
from pav_core.rollouts.messages import BadMessage
from pav_core.rollouts.storage import RawMessage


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

    @property
    def has_contexts(self) -> bool:
        boundaries = self.record.boundaries.values()
        return bool(boundaries) and all(boundary.context is not None for boundary in boundaries)


@dataclass
class _Parts:
    info: EpisodeInfo | None = None
    counts: messages.Counts | None = None
    outcome: Outcome = "unlabelled"
    reason: str = ""
    decisions: dict[int, Decision] = field(default_factory=dict)
    steps: dict[int, ExecutedStep] = field(default_factory=dict)
    boundaries: dict[int, Boundary] = field(default_factory=dict)
    received_boundaries: int = 0
    pictured: set[int] = field(default_factory=set)
    encoded: tuple[str, dict[int, Floats]] | None = None
    lost: dict[str, int] = field(default_factory=dict)
    started: bool = False
    fault: str = ""
    last_time: int = 0


class Assembler:
    def __init__(self, *, images: bool) -> None:
        self._images = images
        self._episodes: dict[str, _Parts] = {}

    def add(self, raw: RawMessage) -> None:
        """Take one message on one of `messages.TOPIC_TYPES`; those of different topics in any order."""
        if raw.type_name != messages.TOPIC_TYPES[raw.topic]:
            raise BadMessage(f"{raw.topic} has the type {raw.type_name!r:.80}")
        try:
            if raw.topic == messages.EPISODE_TOPIC:
                _check_version(messages.format_version(raw.data))
            message = messages.deserialize(raw.data, raw.type_name)
            parts = self._episodes.setdefault(messages.episode_id_of(message), _Parts())
            parts.last_time = max(parts.last_time, raw.time)
            if getattr(message, "step", 0) > MAX_EPISODE_STEPS:
                parts.fault = f"it is longer than {MAX_EPISODE_STEPS} steps"
            else:
                self._place(parts, raw.topic, message)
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
            case messages.EPISODE_TOPIC if message.event == message.START:
                if parts.started:
                    parts.fault = "two episodes have this id"
                parts.info, parts.started = messages.unpack_info(message.info), True
            case messages.EPISODE_TOPIC:
                parts.info = messages.unpack_info(message.info)
                parts.counts = messages.Counts(message.decisions, message.steps, message.boundaries)
                parts.outcome, parts.reason = message.outcome, message.reason
            case messages.LABELS_TOPIC:
                parts.outcome, parts.reason = message.outcome, message.reason
            case messages.CONTEXTS_TOPIC:
                parts.encoded = message.policy_fingerprint, messages.unpack_contexts(message)
            case messages.LOSSES_TOPIC:
                parts.lost = dict(zip(message.topics, message.counts.tolist(), strict=True))


def _check_version(version: int) -> None:
    if version != messages.FORMAT_VERSION:
        raise BadMessage(f"it has format version {version}, which needs a newer PAV")


def _finish(info: EpisodeInfo, parts: _Parts) -> StoredEpisode:
    decisions, steps = ([part[key] for key in sorted(part)] for part in (parts.decisions, parts.steps))
    boundaries = dict(sorted(parts.boundaries.items()))
    record = EpisodeRecord(info, decisions, steps, boundaries, parts.outcome, parts.reason)  # type: ignore[arg-type]
    if parts.encoded:
        fingerprint, contexts = parts.encoded
        record.info = replace(info, policy_fingerprint=fingerprint)
        record.decisions = [replace(each, context=contexts.get(each.step)) for each in record.decisions]
        record.boundaries = {
            step: replace(each, context=contexts.get(step)) for step, each in boundaries.items()
        }
    if fault := parts.fault or _missing(parts) or _invalid(record):
        record.reason = f"{record.reason.rstrip('.')}; {fault}" if record.outcome == "aborted" else fault
        record.outcome = "aborted"
    has_images = bool(boundaries) and parts.pictured == boundaries.keys()
    return StoredEpisode(record, fault, parts.lost, has_images, parts.last_time)


def _missing(parts: _Parts) -> str:
    if parts.counts is None:
        return f"its recording stops after {len(parts.steps)} steps, before its end"
    found = messages.Counts(len(parts.decisions), len(parts.steps), parts.received_boundaries)
    return found.shortfall(parts.counts)


def _invalid(record: EpisodeRecord) -> str:
    if record.outcome not in get_args(Outcome):
        return f"its outcome {record.outcome!r:.40} is unknown"
    arrays = [array for step in record.steps for array in (step.target, step.measured)]
    arrays += [decision.actions.ravel() for decision in record.decisions]
    arrays += [boundary.state for boundary in record.boundaries.values()]
    contexts = (boundary.context for boundary in record.boundaries.values() if boundary.context is not None)
    if not all(np.isfinite(array).all() for array in (np.concatenate([[], *arrays]), *contexts)):
        return "it holds NaN or infinity"
    return ""
