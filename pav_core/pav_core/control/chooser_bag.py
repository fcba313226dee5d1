"""The bag of one `Chooser` episode: written while the episode runs, and labelled during it or after it."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image

from pav_core.control.loop import Event
from pav_core.policies.contexts import build_context, cameras_of
from pav_core.records.arrays import Image
from pav_core.records.episode import DISCARDED, Boundary, EpisodeInfo, Outcome
from pav_core.records.observation import IMAGE_SIZE, Observation
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, episode_path
from pav_core.rollouts.streaming import EpisodeWriter


class ChooserBag:
    def __init__(self, folder: Path, info: EpisodeInfo) -> None:
        self.path = episode_path(folder, info.episode_id)
        self._folder, self._info = folder, info
        self._writer: EpisodeWriter | None = None
        self.is_closed = False

    def open(self, info: EpisodeInfo) -> None:
        """Start writing. Only the first query settles `info`, with the source of the contexts."""
        if not self.is_closed:
            # A longer episode goes on. Its bag keeps the first steps and the label.
            info = replace(info, max_steps=MAX_EPISODE_STEPS)
            self._writer = EpisodeWriter(self._folder, info, partial(_finished, info))

    def add(self, event: Event) -> None:
        if self._writer:
            self._writer.add(event)

    def label(self, outcome: Outcome, reason: str) -> None:
        """Returns once the label is on the disk. Before the first query there is no bag to label yet."""
        if self._writer:
            self._writer.label(outcome, reason)
        elif self.is_closed:
            set_label(self.path, "discard" if reason == DISCARDED else outcome)

    def close(self, outcome: Outcome, reason: str) -> None:
        """Returns once the bag is complete on the disk. Later events are dropped."""
        if not self._writer:
            self.open(self._info)
        writer, self._writer, self.is_closed = self._writer, None, True
        if writer:
            writer.end(outcome, reason)


def _finished(info: EpisodeInfo, boundary: Boundary) -> Boundary:
    """With its context and smaller pictures. This takes milliseconds, so it runs on the writing thread."""
    source, pictures, context = info.context_source, boundary.images or {}, boundary.context
    if source and context is None and pictures.keys() >= set(cameras_of(source)):
        context = build_context(source, Observation(pictures, boundary.state, info.instruction))
    smaller = {camera: _shrunk(picture) for camera, picture in pictures.items()}
    return replace(boundary, images=smaller or None, context=context)


def _shrunk(picture: Image) -> Image:
    """By a whole factor, and no smaller than policies see it."""
    if (factor := max(picture.shape) // IMAGE_SIZE) < 2:
        return np.ascontiguousarray(picture)
    return np.asarray(PIL.Image.fromarray(picture).reduce(factor))
