"""An episode's pictures as JPEG, as many as fit a number of bytes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple, TypeVar

import numpy as np
import PIL.Image

from pav_core.records.arrays import Image
from pav_core.records.episode import EpisodeRecord
from pav_core.rollouts import messages
from pav_core.rollouts.bag import Bag

T = TypeVar("T")

_QUALITY = 70
_SMALL_SIDE, _LARGE_SIDE = 224, 480
"""Pixels. Pictures are kept large where that leaves out no moment."""


class Frame(NamedTuple):
    step: int
    jpegs: Mapping[str, bytes]
    """By camera."""

    @classmethod
    def of(cls, step: int, images: Mapping[str, Image], side: int = _SMALL_SIDE) -> "Frame":
        """No picture is wider or taller than `side` pixels."""
        return cls(step, {camera: _jpeg(image, side) for camera, image in images.items() if image.size})

    @property
    def size(self) -> int:
        return sum(map(len, self.jpegs.values()))


def frames_within(bag: Bag, record: EpisodeRecord, budget: int) -> list[Frame]:
    """Evenly spread over the episode. The first and the last are always kept, and queries come next."""
    episode_id, steps = record.info.episode_id, sorted(record.boundaries)
    if not (first := next(_pictures(bag, episode_id, record.boundaries), None)):
        return []
    side = _LARGE_SIDE if Frame.of(*first, _LARGE_SIDE).size * len(steps) <= budget else _SMALL_SIDE
    count = max(2, budget // max(Frame.of(*first, side).size, 1))
    at_queries = sorted({decision.step for decision in record.decisions} & set(steps) | {steps[-1]})
    others = sorted(set(steps) - set(at_queries))
    wanted = {first[0], *spread(at_queries, count), *spread(others, count - len(at_queries))}
    by_step = {step: Frame.of(step, images, side) for step, images in _pictures(bag, episode_id, wanted)}
    frames = [by_step[step] for step in sorted(by_step)]
    while len(frames) > 2 and (size := sum(frame.size for frame in frames)) > budget:
        frames = spread(frames, max(2, len(frames) * budget // size))  # Later pictures were larger.
    return frames


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, evenly spaced from the first to the last."""
    return [
        items[index] for index in np.linspace(0, len(items) - 1, np.clip(count, 0, len(items)), dtype=int)
    ]


def _pictures(bag: Bag, episode_id: str, steps: Collection[int]) -> Iterator[tuple[int, Mapping[str, Image]]]:
    """Those of the boundaries at `steps`, one boundary at a time."""
    for raw in bag.messages([messages.BOUNDARY_TOPIC]):
        with suppress(messages.BadMessage, ValueError):  # The page already names a bag's damage.
            message = messages.deserialize(raw.data, raw.type_name)
            is_wanted = message.episode_id == episode_id and message.step in steps
            if is_wanted and (images := messages.unpack_boundary(message).images):
                yield message.step, images


def _jpeg(image: Image, side: int) -> bytes:
    picture = PIL.Image.fromarray(image)
    picture.thumbnail((side, side))
    picture.save(file := BytesIO(), "JPEG", quality=_QUALITY, optimize=True)
    return file.getvalue()
