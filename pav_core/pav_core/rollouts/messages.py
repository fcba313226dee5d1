"""The recorded ROS messages, without ROS: the one conversion between them and `record`.

Each `pack_*` gives CDR bytes, which go into a bag or straight to an rclpy publisher's `publish`. Each
`unpack_*` takes a message from rclpy or from `deserialize`. Stamps are in nanoseconds.
"""

import struct
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Boundary, Decision, EpisodeInfo, ExecutedStep, Outcome
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice

FORMAT_VERSION = 1

EPISODE_TOPIC = "/pav/episode"
DECISION_TOPIC = "/pav/decision"
STEP_TOPIC = "/pav/step"
BOUNDARY_TOPIC = "/pav/boundary"
LABELS_TOPIC = "/pav/labels"
CONTEXTS_TOPIC = "/pav/contexts"
LOSSES_TOPIC = "/pav/losses"
STATUS_TOPIC = "/pav/recorder_status"
TOPIC_TYPES = {
    EPISODE_TOPIC: "pav_msgs/msg/Episode",
    DECISION_TOPIC: "pav_msgs/msg/Decision",
    STEP_TOPIC: "pav_msgs/msg/Step",
    BOUNDARY_TOPIC: "pav_msgs/msg/Boundary",
    LABELS_TOPIC: "pav_msgs/msg/Label",
    CONTEXTS_TOPIC: "pav_msgs/msg/Contexts",
    LOSSES_TOPIC: "pav_msgs/msg/Losses",
}
"""The topics that an episode is read from."""

TYPES = get_typestore(Stores.ROS2_JAZZY)
# `msg` links to pav_msgs/msg; a wheel holds copies.
for _path in sorted((Path(__file__).parent / "msg").glob("*.msg")):
    TYPES.register(get_types_from_msg(_path.read_text(encoding="utf-8"), f"pav_msgs/msg/{_path.stem}"))
if TOPIC_TYPES[EPISODE_TOPIC] not in TYPES.types:
    raise PavError("pav_core was built without pav_msgs beside it", "Install it from a whole checkout")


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


def episode_id_of(message: Any) -> str:
    return str(getattr(message, "info", message).episode_id)


def pack_start(info: EpisodeInfo, stamp: int) -> bytes:
    return _pack_episode("START", info, "", "", Counts(), stamp)


def pack_end(info: EpisodeInfo, outcome: Outcome, reason: str, counts: Counts, stamp: int) -> bytes:
    return _pack_episode("END", info, outcome, reason, counts, stamp)


def unpack_info(message: Any) -> EpisodeInfo:
    """From the `info` field of an Episode message."""
    return EpisodeInfo(**{field.name: getattr(message, field.name) for field in fields(EpisodeInfo)})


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


def unpack_contexts(message: Any) -> dict[int, Floats]:
    rows = np.array(message.contexts).reshape(len(message.steps), -1)
    return dict(zip(message.steps.tolist(), rows, strict=True))


def pack_losses(episode_id: str, lost: Mapping[str, int]) -> bytes:
    counts = np.array(list(lost.values()), dtype=np.uint32)
    return _pack(LOSSES_TOPIC, episode_id=episode_id, topics=list(lost), counts=counts)


def tell_losses(lost: Mapping[str, int]) -> str:
    return ", ".join(f"{count} messages on {topic}" for topic, count in sorted(lost.items()))


def _pack_episode(
    event: str, info: EpisodeInfo, outcome: str, reason: str, counts: Counts, stamp: int
) -> bytes:
    return _pack(
        EPISODE_TOPIC,
        header=_header(stamp),
        format_version=FORMAT_VERSION,
        event=getattr(TYPES.types[TOPIC_TYPES[EPISODE_TOPIC]], event),
        info=_build("pav_msgs/msg/EpisodeInfo", **asdict(info)),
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
