"""The recorded ROS messages, without ROS: the one conversion between them and PAV's records.

Each `pack_*` gives CDR bytes, which go into a bag or straight to an rclpy publisher's `publish`. Each
`unpack_*` takes a message from rclpy or from `deserialize`. Stamps are in nanoseconds.

A released message never changes, since programs are compiled against it and old bags are played into new
nodes. Format 2 adds messages instead, and an episode that needs none of them says that it has format 1.
"""

import math
import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Boundary, Check, Decision, EpisodeInfo, ExecutedStep, Outcome
from pav_core.records.errors import PavError
from pav_core.records.limits import check_size
from pav_core.records.proposal import Choice
from pav_core.rollouts.layout import MAX_MESSAGE_BYTES

FORMAT_VERSION = 2

EPISODE_TOPIC = "/pav/episode"
DECISION_TOPIC = "/pav/decision"
STEP_TOPIC = "/pav/step"
BOUNDARY_TOPIC = "/pav/boundary"
DETAILS_TOPIC = "/pav/episode_details"
CHOICE_TOPIC = "/pav/choice"
CHECK_TOPIC = "/pav/check"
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
    LABELS_TOPIC: "pav_msgs/msg/Label",
    CONTEXTS_TOPIC: "pav_msgs/msg/Contexts",
    CONTEXT_SOURCE_TOPIC: "pav_msgs/msg/ContextSource",
    LOSSES_TOPIC: "pav_msgs/msg/Losses",
}
"""The topics that an episode is read from."""
FORMAT_1_TOPICS = (EPISODE_TOPIC, DECISION_TOPIC, STEP_TOPIC, BOUNDARY_TOPIC)
LIVE_TOPICS = (*FORMAT_1_TOPICS, DETAILS_TOPIC, CHOICE_TOPIC, CHECK_TOPIC)
"""Those that the executor publishes."""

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

    def shortfall(self, published: "Counts") -> str:
        """In words; empty when none is missing."""
        pairs = zip(self._fields, self, published, strict=True)
        return ", ".join(f"it has {have} of its {sent} {name}" for name, have, sent in pairs if have != sent)


class Narrator:
    """One episode as messages. Each method gives topics with their bytes, to be sent in that order."""

    def __init__(self, info: EpisodeInfo) -> None:
        self._info = info
        self._told: Counter[str] = Counter()

    @property
    def counts(self) -> Counts:
        return Counts(*(self._told[topic] for topic in FORMAT_1_TOPICS[1:]))

    def start(self, stamp: int) -> list[tuple[str, bytes]]:
        return self._announce(_START, "", "", stamp)

    def tell(self, event: Decision | ExecutedStep | Boundary | Check, stamp: int) -> list[tuple[str, bytes]]:
        episode_id = self._info.episode_id
        if isinstance(event, ExecutedStep):
            told = [(STEP_TOPIC, pack_step(episode_id, event, stamp))]
        elif isinstance(event, Boundary):
            told = [(BOUNDARY_TOPIC, pack_boundary(episode_id, event, stamp))]
        elif isinstance(event, Check):
            told = [(CHECK_TOPIC, pack_check(episode_id, event, stamp))]
        else:
            told = [(DECISION_TOPIC, pack_decision(episode_id, event, stamp))]
            if len(event.choice.chances) or event.choice.value is not None or event.choice.alarm:
                told.insert(0, (CHOICE_TOPIC, pack_choice(episode_id, event, stamp)))
        for topic, _ in told:
            self._told[topic] += 1
        return told

    def end(self, outcome: Outcome, reason: str, stamp: int) -> list[tuple[str, bytes]]:
        return self._announce(_END, outcome, reason, stamp)

    def _announce(self, event: int, outcome: str, reason: str, stamp: int) -> list[tuple[str, bytes]]:
        info, choices, checks = self._info, self._told[CHOICE_TOPIC], self._told[CHECK_TOPIC]
        if not (choices or checks) and info == unpack_info(info):
            return [(EPISODE_TOPIC, _pack_episode(1, event, info, outcome, reason, self.counts, stamp))]
        details = _pack(
            DETAILS_TOPIC,
            header=_header(stamp),
            episode_id=info.episode_id,
            event=event,
            **{name: _nan_for_none(getattr(info, name)) for name in _NUMBERS_OR_UNKNOWN},
            **{name: getattr(info, name) for name in _OTHER_DETAILS},
            choices=choices,
            checks=checks,
        )
        episode = _pack_episode(FORMAT_VERSION, event, info, outcome, reason, self.counts, stamp)
        return [(DETAILS_TOPIC, details), (EPISODE_TOPIC, episode)]


class Census:
    """Whether all of an episode has come, by the counts that its end announces."""

    def __init__(self) -> None:
        self.announced: Counts | None = None
        self._version = 1
        self._announced_details: dict[str, int] | None = None
        self._has_details = False

    def note(self, topic: str, message: Any) -> None:
        if topic == EPISODE_TOPIC and message.event == _END:
            self.announced = Counts(message.decisions, message.steps, message.boundaries)
            self._version = message.format_version
        elif topic in (DETAILS_TOPIC, CHOICE_TOPIC, CHECK_TOPIC):
            self._has_details = True
            if topic == DETAILS_TOPIC and message.event == _END:
                self._announced_details = {"choices": message.choices, "checks": message.checks}

    @property
    def lacks_all_details(self) -> bool:
        """Recorded from the topics of format 1 alone. Such an episode is read as one of that format."""
        return self._version > 1 and not self._has_details

    def shortfall(self, counts: Counts, *, choices: int, checks: int) -> str:
        """What is missing of an episode whose end has come, in words; empty when nothing is."""
        missing = [counts.shortfall(self.announced or counts)]
        if self._announced_details:
            pairs = zip(self._announced_details.items(), (choices, checks), strict=True)
            missing += [f"it has {have} of its {sent} {name}" for (name, sent), have in pairs if have != sent]
        elif self._has_details:
            missing.append(f"it lacks its last message on {DETAILS_TOPIC}")
        return ", ".join(filter(None, missing))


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


def pack_start(info: EpisodeInfo, stamp: int) -> bytes:
    """In format 1, like `pack_end`. `Narrator` tells all of an episode."""
    return _pack_episode(1, _START, info, "", "", Counts(), stamp)


def pack_end(info: EpisodeInfo, outcome: Outcome, reason: str, counts: Counts, stamp: int) -> bytes:
    return _pack_episode(1, _END, info, outcome, reason, counts, stamp)


def unpack_info(message: Any) -> EpisodeInfo:
    """From the `info` field of an Episode message. `with_details` adds the rest."""
    return EpisodeInfo(**{name: getattr(message, name) for name in _INFO_FIELDS})


def with_details(info: EpisodeInfo, message: Any) -> EpisodeInfo:
    """`message` is an EpisodeDetails."""
    numbers: dict[str, Any] = {name: _none_for_nan(getattr(message, name)) for name in _NUMBERS_OR_UNKNOWN}
    return replace(info, **numbers, **{name: getattr(message, name) for name in _OTHER_DETAILS})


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


def _pack_episode(
    version: int, event: int, info: EpisodeInfo, outcome: str, reason: str, counts: Counts, stamp: int
) -> bytes:
    return _pack(
        EPISODE_TOPIC,
        header=_header(stamp),
        format_version=version,
        event=event,
        info=_build("pav_msgs/msg/EpisodeInfo", **{name: getattr(info, name) for name in _INFO_FIELDS}),
        outcome=outcome,
        reason=reason,
        **counts._asdict(),
    )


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
