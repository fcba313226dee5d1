"""The recorded ROS messages, without ROS: the one conversion between them and PAV's records.

Each `pack_*` gives CDR bytes, which go into a bag or straight to an rclpy publisher's `publish`. Each
`unpack_*` takes a message from rclpy or from `deserialize`. Stamps are in nanoseconds.

A released message never changes, since programs are compiled against it and old bags are played into new
nodes. Each new format adds messages instead.
"""

import math
import struct
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from time import time_ns
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import (
    DRY_RUN,
    Assignment,
    Boundary,
    Check,
    Decision,
    EpisodeInfo,
    ExecutedStep,
    Outcome,
)
from pav_core.records.errors import PavError
from pav_core.records.limits import check_size
from pav_core.records.proposal import Choice
from pav_core.rollouts.layout import MAX_MESSAGE_BYTES

FORMAT_VERSION = 3
BLIND = "blind"
"""The reason in the start of an episode whose selector the operator must not see."""

EPISODE_TOPIC = "/pav/episode"
DECISION_TOPIC = "/pav/decision"
STEP_TOPIC = "/pav/step"
BOUNDARY_TOPIC = "/pav/boundary"
DETAILS_TOPIC = "/pav/episode_details"
CHOICE_TOPIC = "/pav/choice"
CHECK_TOPIC = "/pav/check"
NOTES_TOPIC = "/pav/episode_notes"
REASON_TOPIC = "/pav/reason"
LABELS_TOPIC = "/pav/labels"
CONTEXTS_TOPIC = "/pav/contexts"
CONTEXT_SOURCE_TOPIC = "/pav/context_source"
LOSSES_TOPIC = "/pav/losses"
STATUS_TOPIC = "/pav/recorder_status"
TOPIC_TYPES = {
    EPISODE_TOPIC: "pav_msgs/msg/Episode",
    DECISION_TOPIC: "pav_msgs/msg/Decision",
    STEP_TOPIC: "pav_msgs/msg/Step",
    BOUNDARY_TOPIC: "pav_msgs/msg/Boundary",
    DETAILS_TOPIC: "pav_msgs/msg/EpisodeDetails",
    CHOICE_TOPIC: "pav_msgs/msg/Choice",
    CHECK_TOPIC: "pav_msgs/msg/Check",
    NOTES_TOPIC: "pav_msgs/msg/EpisodeNotes",
    REASON_TOPIC: "pav_msgs/msg/Reason",
    LABELS_TOPIC: "pav_msgs/msg/Label",
    CONTEXTS_TOPIC: "pav_msgs/msg/Contexts",
    CONTEXT_SOURCE_TOPIC: "pav_msgs/msg/ContextSource",
    LOSSES_TOPIC: "pav_msgs/msg/Losses",
}
"""The topics that an episode is read from."""
FORMAT_1_TOPICS = (EPISODE_TOPIC, DECISION_TOPIC, STEP_TOPIC, BOUNDARY_TOPIC)
_TOPICS_OF_FORMAT = {
    1: FORMAT_1_TOPICS,
    2: (DETAILS_TOPIC, CHOICE_TOPIC, CHECK_TOPIC),
    3: (NOTES_TOPIC, REASON_TOPIC),
}
"""What each format added. The first topic of each announces the start and the end."""
LIVE_TOPICS = tuple(topic for topics in _TOPICS_OF_FORMAT.values() for topic in topics)
"""Those that the executor publishes."""
SUMMARY_TOPICS = (EPISODE_TOPIC, DETAILS_TOPIC, NOTES_TOPIC, LABELS_TOPIC)
"""Those that speak of an episode as a whole."""
_COUNT_FIELDS = {
    DECISION_TOPIC: "decisions",
    STEP_TOPIC: "steps",
    BOUNDARY_TOPIC: "boundaries",
    CHOICE_TOPIC: "choices",
    CHECK_TOPIC: "checks",
    REASON_TOPIC: "reasons",
}
"""The field in which an episode's end announces how many messages a topic had."""

Event = Decision | ExecutedStep | Boundary | Check
Told = list[tuple[str, bytes]]
"""Topics with their messages, to be sent in that order."""

TYPES = get_typestore(Stores.ROS2_JAZZY)
# `msg` links to pav_msgs/msg; a wheel holds copies.
for _path in sorted((Path(__file__).parent / "msg").glob("*.msg")):
    TYPES.register(get_types_from_msg(_path.read_text(encoding="utf-8"), f"pav_msgs/msg/{_path.stem}"))
if TOPIC_TYPES[EPISODE_TOPIC] not in TYPES.types:
    raise PavError("pav_core was built without pav_msgs beside it", "Install it from a whole checkout")
_INFO_FIELDS = [name for name, _ in TYPES.fielddefs["pav_msgs/msg/EpisodeInfo"][1]]
_NUMBERS_OR_UNKNOWN = ("speed_scale", "prefetch", "latency")
_OTHER_DETAILS = ("baseline", "context_source", "joining")
_START, _END = 0, 1


class BadMessage(Exception):
    """A message that cannot be part of an episode. The text says why."""


class Counts(NamedTuple):
    """How many messages an episode published on each topic."""

    decisions: int = 0
    steps: int = 0
    boundaries: int = 0


class Narrator:
    """Turns one episode into messages, and counts them for its end."""

    def __init__(self, info: EpisodeInfo, wall_time: int | None = None) -> None:
        """`wall_time` is when the episode started, in ns since 1970; by default, now."""
        self._info = info
        self._wall_time = time_ns() if wall_time is None else wall_time
        self._told: Counter[str] = Counter()
        self._last_query: dict[str, int] = {}
        self._chunk_length = 0

    @property
    def counts(self) -> Counts:
        return Counts(self._told[DECISION_TOPIC], self._told[STEP_TOPIC], self._told[BOUNDARY_TOPIC])

    def start(self, stamp: int, *, is_dry_run: bool = False, is_blind: bool = False) -> Told:
        """A dry run says so at its start too: if it is killed, it must not count as a failure."""
        return self._announce(_START, "", DRY_RUN if is_dry_run else BLIND if is_blind else "", stamp)

    def tell(self, event: Event, stamp: int) -> Told:
        told = self.pack(event, stamp)
        self.count(event, told)
        return told

    def pack(self, event: Event, stamp: int) -> Told:
        """The first half of `tell`, for a writer that may find no room for the messages."""
        episode_id = self._info.episode_id
        if isinstance(event, ExecutedStep):
            return [(STEP_TOPIC, pack_step(episode_id, event, stamp))]
        if isinstance(event, Boundary):
            return [(BOUNDARY_TOPIC, pack_boundary(episode_id, event, stamp))]
        if isinstance(event, Check):
            return [(CHECK_TOPIC, pack_check(episode_id, event, stamp))]
        choice, told = event.choice, []
        # A second query at one step replaces the first, with all that was said about it.
        replaced = {topic for topic, step in self._last_query.items() if step == event.step}
        if len(choice.chances) or choice.value is not None or choice.alarm or CHOICE_TOPIC in replaced:
            told.append((CHOICE_TOPIC, pack_choice(episode_id, event, stamp)))
        if choice.reason or REASON_TOPIC in replaced:
            told.append((REASON_TOPIC, pack_reason(episode_id, event, stamp)))
        return [*told, (DECISION_TOPIC, pack_decision(episode_id, event, stamp))]

    def count(self, event: Event, told: Told) -> None:
        """The second half of `tell`."""
        for topic, _ in told:
            self._told[topic] += self._last_query.get(topic) != event.step
            if isinstance(event, Decision):
                self._last_query[topic] = event.step
                self._chunk_length = max(self._chunk_length, len(event.actions))

    def end(self, outcome: Outcome, reason: str, stamp: int) -> Told:
        return self._announce(_END, outcome, reason, stamp)

    def _announce(self, event: int, outcome: str, reason: str, stamp: int) -> Told:
        info = self._info
        shared = {"header": _header(stamp), "event": event}
        details = _pack(
            DETAILS_TOPIC,
            **shared,
            episode_id=info.episode_id,
            **{name: _nan_for_none(getattr(info, name)) for name in _NUMBERS_OR_UNKNOWN},
            **{name: getattr(info, name) for name in _OTHER_DETAILS},
            choices=self._told[CHOICE_TOPIC],
            checks=self._told[CHECK_TOPIC],
        )
        assignment = info.assignment or Assignment("", {})
        notes = _pack(
            NOTES_TOPIC,
            **shared,
            episode_id=info.episode_id,
            wall_time=self._wall_time,
            candidate=assignment.candidate,
            candidates=list(assignment.chances),
            chances=np.array(list(assignment.chances.values()), dtype=np.float64),
            chunk_length=self._chunk_length,
            reasons=self._told[REASON_TOPIC],
            robot_description=info.robot_description,
        )
        episode = _pack(
            EPISODE_TOPIC,
            **shared,
            format_version=FORMAT_VERSION,
            info=_build("pav_msgs/msg/EpisodeInfo", **{name: getattr(info, name) for name in _INFO_FIELDS}),
            outcome=outcome,
            reason=reason,
            **self.counts._asdict(),
        )
        return [(DETAILS_TOPIC, details), (NOTES_TOPIC, notes), (EPISODE_TOPIC, episode)]


class Census:
    """Whether all of an episode has come, by the counts that its end announces."""

    def __init__(self) -> None:
        self.announced: dict[str, int] = {}
        """Messages on each topic, as far as the end has told."""
        self._version = 1
        self._heard: set[str] = set()
        self._ended: set[str] = set()

    def note(self, topic: str, message: Any) -> None:
        self._heard.add(topic)
        if getattr(message, "event", _START) == _END:
            self._ended.add(topic)
            self._version = getattr(message, "format_version", self._version)
            fields = _COUNT_FIELDS.items()
            self.announced |= {key: getattr(message, name) for key, name in fields if hasattr(message, name)}

    @property
    def has_ended(self) -> bool:
        return EPISODE_TOPIC in self._ended

    @property
    def unrecorded(self) -> list[str]:
        """The topics of each format of which nothing came, as when `ros2 bag record` was not given them."""
        formats = (_TOPICS_OF_FORMAT[version] for version in range(2, min(self._version, FORMAT_VERSION) + 1))
        return [topic for topics in formats if self._heard.isdisjoint(topics) for topic in topics]

    def shortfall(self, found: Mapping[str, int]) -> str:
        """What is missing of an episode that has ended, in words, given the messages `found` by topic."""
        missing = [
            f"it has {found.get(topic, 0)} of its {self.announced[topic]} {name}"
            for topic, name in _COUNT_FIELDS.items()
            if topic in self.announced and found.get(topic, 0) != self.announced[topic]
        ]
        missing += [
            f"it lacks its last message on {topics[0]}"
            for topics in _TOPICS_OF_FORMAT.values()
            if topics[0] not in self._ended and not self._heard.isdisjoint(topics)
        ]
        return ", ".join(missing)


def deserialize(data: bytes, type_name: str) -> Any:
    try:
        # Not `deserialize_cdr`, which refuses the spare bytes that rclpy leaves after an empty float64[].
        definition = TYPES.get_msgdef(type_name)
        decode = definition.deserialize_cdr_le if data[1] else definition.deserialize_cdr_be
        return decode(memoryview(data)[4:], 0, definition.cls, TYPES)[0]
    except Exception:  # Corrupt bytes raise errors of any kind in the generated decoders.
        raise BadMessage(f"a {type_name} message is malformed") from None


def header_stamp(data: bytes) -> int:
    """Of any serialized message that starts with a header, without decoding the rest."""
    seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
    return int(seconds * 10**9 + nanoseconds)


def format_version(data: bytes) -> int:
    """Of a serialized Episode message. Every version starts with the header and this number."""
    header_end = 16 + struct.unpack_from("<I", data, 12)[0]
    return int(struct.unpack_from("<I", data, header_end + -header_end % 4)[0])


def check_version(data: bytes) -> None:
    if (version := format_version(data)) not in range(1, FORMAT_VERSION + 1):
        raise BadMessage(f"it has format version {version}, which needs a newer PAV")


def episode_id_of(message: Any) -> str:
    return str(getattr(message, "info", message).episode_id)


def picture_bytes(message: Any) -> int:
    """Of a message, or of an event."""
    if isinstance(message, Boundary):
        return sum(pixels.nbytes for pixels in (message.images or {}).values())
    return sum(len(image.data) for image in getattr(message, "images", ()))


def check_sizes(message: Any) -> None:
    """Refuse a message, or a record of the same fields, that nothing could be trained on."""
    for field, name in (("state", "state width"), ("context", "context width")):
        if (values := getattr(message, field, None)) is not None and len(values):
            check_size(name, len(values))
    if isinstance(message, Decision):
        check_size("action width", message.actions.shape[-1])
    elif hasattr(message, "action_dim"):
        check_size("action width", message.action_dim)
    elif hasattr(info := getattr(message, "info", message), "stride"):
        check_size("stride", info.stride)
        if not 0.001 <= info.control_rate < math.inf:
            raise PavError(f"The control rate is {info.control_rate:g} Hz", "Give the actions a second")


def unpack_info(message: Any) -> EpisodeInfo:
    """From the `info` field of an Episode message. `with_details` and `with_notes` add the rest."""
    return EpisodeInfo(**{name: getattr(message, name) for name in _INFO_FIELDS})


def with_details(info: EpisodeInfo, message: Any) -> EpisodeInfo:
    """`message` is an EpisodeDetails."""
    numbers: dict[str, Any] = {name: _none_for_nan(getattr(message, name)) for name in _NUMBERS_OR_UNKNOWN}
    return replace(info, **numbers, **{name: getattr(message, name) for name in _OTHER_DETAILS})


def with_notes(info: EpisodeInfo, message: Any) -> EpisodeInfo:
    """`message` is an EpisodeNotes."""
    chances = dict(zip(message.candidates, map(float, message.chances), strict=False))
    assignment = Assignment(message.candidate, chances) if message.candidate else None
    # Thousands of episodes share one description.
    return replace(info, assignment=assignment, robot_description=sys.intern(message.robot_description))


def pack_decision(episode_id: str, decision: Decision, stamp: int) -> bytes:
    return _pack(
        DECISION_TOPIC,
        header=_header(stamp),
        episode_id=episode_id,
        step=decision.step,
        horizon=decision.choice.horizon,
        q=_float64(decision.choice.q),
        scores=_float64(decision.choice.scores),
        threshold=decision.choice.threshold,
        state=_float64(decision.state),
        action_dim=decision.actions.shape[1],
        actions=_float64(decision.actions),
        context=_float32(decision.context),
        extra_calls=decision.extra_calls,
        policy_seconds=decision.policy_seconds,
        selector_seconds=decision.selector_seconds,
    )


def unpack_decision(message: Any) -> Decision:
    return Decision(
        step=message.step,
        state=np.array(message.state),
        actions=np.array(message.actions).reshape(-1, message.action_dim),
        choice=Choice(message.horizon, np.array(message.q), np.array(message.scores), message.threshold),
        context=_context(message),
        extra_calls=message.extra_calls,
        policy_seconds=message.policy_seconds,
        selector_seconds=message.selector_seconds,
    )


def pack_choice(episode_id: str, decision: Decision, stamp: int) -> bytes:
    return _pack(
        CHOICE_TOPIC,
        header=_header(stamp),
        episode_id=episode_id,
        step=decision.step,
        chances=_float64(decision.choice.chances),
        value=_nan_for_none(decision.choice.value),
        alarm=bool(decision.choice.alarm),
    )


def with_choice(decision: Decision, message: Any) -> Decision:
    """`message` is the Choice of the same step."""
    chances, value = np.array(message.chances), _none_for_nan(message.value)
    return replace(
        decision, choice=replace(decision.choice, chances=chances, value=value, alarm=message.alarm)
    )


def pack_reason(episode_id: str, decision: Decision, stamp: int) -> bytes:
    text = decision.choice.reason
    return _pack(REASON_TOPIC, header=_header(stamp), episode_id=episode_id, step=decision.step, text=text)


def pack_check(episode_id: str, check: Check, stamp: int) -> bytes:
    return _pack(
        CHECK_TOPIC,
        header=_header(stamp),
        episode_id=episode_id,
        step=check.step,
        surprise=check.surprise,
        threshold=check.threshold,
        cut=bool(check.cut),
        skipped=bool(check.skipped),
    )


def unpack_check(message: Any) -> Check:
    return Check(message.step, message.surprise, message.threshold, message.cut, message.skipped)


def pack_step(episode_id: str, step: ExecutedStep, stamp: int) -> bytes:
    return _pack(
        STEP_TOPIC,
        header=_header(stamp),
        episode_id=episode_id,
        step=step.step,
        target=_float64(step.target),
        measured=_float64(step.measured),
        waited_ticks=step.waited_ticks,
    )


def unpack_step(message: Any) -> ExecutedStep:
    return ExecutedStep(
        message.step, np.array(message.target), np.array(message.measured), message.waited_ticks
    )


def pack_boundary(episode_id: str, boundary: Boundary, stamp: int) -> bytes:
    return _pack(
        BOUNDARY_TOPIC,
        header=_header(stamp),
        episode_id=episode_id,
        step=boundary.step,
        state=_float64(boundary.state),
        images=[_image(camera, pixels, stamp) for camera, pixels in (boundary.images or {}).items()],
        context=_float32(boundary.context),
    )


def unpack_boundary(message: Any, *, images: bool = True) -> Boundary:
    pictures = {
        image.header.frame_id: np.array(image.data).reshape(image.height, image.width, 3)
        for image in (message.images if images else ())
    }
    return Boundary(message.step, np.array(message.state), pictures or None, _context(message))


def pack_label(episode_id: str, outcome: Outcome, reason: str) -> bytes:
    return _pack(LABELS_TOPIC, episode_id=episode_id, outcome=outcome, reason=reason)


def pack_contexts(episode_id: str, policy_fingerprint: str, contexts: Mapping[int, Floats]) -> bytes:
    """`contexts` holds a (C,) array for each boundary's step."""
    return _pack(
        CONTEXTS_TOPIC,
        episode_id=episode_id,
        policy_fingerprint=policy_fingerprint,
        steps=np.array(list(contexts), dtype=np.uint32),
        contexts=_float32(np.stack(list(contexts.values()))),
    )


def tell_contexts(
    episode_id: str, policy_fingerprint: str, contexts: Mapping[int, Floats], source: str
) -> Iterator[tuple[str, bytes]]:
    """In as many messages as it takes to keep each well within the reader's limit."""
    if source:
        yield CONTEXT_SOURCE_TOPIC, _pack(CONTEXT_SOURCE_TOPIC, episode_id=episode_id, context_source=source)
    steps = list(contexts)
    rows = MAX_MESSAGE_BYTES // 2 // (4 * len(contexts[steps[0]]) + 4)
    for first in range(0, len(steps), rows):
        part = {step: contexts[step] for step in steps[first : first + rows]}
        yield CONTEXTS_TOPIC, pack_contexts(episode_id, policy_fingerprint, part)


def unpack_contexts(message: Any) -> dict[int, Floats]:
    rows = np.array(message.contexts).reshape(len(message.steps), -1)
    return dict(zip(message.steps.tolist(), rows, strict=True))


def pack_losses(episode_id: str, lost: Mapping[str, int]) -> bytes:
    counts = np.array(list(lost.values()), dtype=np.uint32)
    return _pack(LOSSES_TOPIC, episode_id=episode_id, topics=list(lost), counts=counts)


def tell_losses(lost: Mapping[str, int]) -> str:
    return ", ".join(f"{count} messages on {topic}" for topic, count in sorted(lost.items()))


def _pack(topic: str, **values: Any) -> bytes:
    type_name = TOPIC_TYPES[topic]
    return bytes(TYPES.serialize_cdr(_build(type_name, **values), type_name))


def _build(type_name: str, **values: Any) -> Any:
    return TYPES.types[type_name](**values)


def _header(stamp: int, frame_id: str = "") -> Any:
    time = _build("builtin_interfaces/msg/Time", sec=stamp // 10**9, nanosec=stamp % 10**9)
    return _build("std_msgs/msg/Header", stamp=time, frame_id=frame_id)


def _image(camera: str, pixels: Image, stamp: int) -> Any:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise PavError(
            f"The picture of camera {camera!r} is {pixels.dtype} of shape {pixels.shape}",
            "Give RGB as uint8 of shape (height, width, 3)",
        )
    height, width, _ = pixels.shape
    return _build(
        "sensor_msgs/msg/Image",
        header=_header(stamp, camera),
        height=height,
        width=width,
        encoding="rgb8",
        is_bigendian=0,
        step=3 * width,
        data=pixels.ravel(),
    )


def _float64(values: Floats) -> Floats:
    return np.asarray(values, dtype=np.float64).ravel()


def _float32(values: Floats | None) -> Floats:
    return np.asarray(() if values is None else values, dtype=np.float32).ravel()


def _context(message: Any) -> Floats | None:
    return np.array(message.context) if len(message.context) else None


def _nan_for_none(number: float | None) -> float:
    return math.nan if number is None else number


def _none_for_nan(number: float) -> float | None:
    return None if math.isnan(number) else number
