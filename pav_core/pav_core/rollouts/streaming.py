"""Writes an episode of a Python loop while it runs, through the same `Recording` as the ROS recorder."""

import logging
from collections.abc import Callable
from pathlib import Path
from time import time_ns

from pav_core.records.episode import Boundary, EpisodeInfo, ExecutedStep, Outcome
from pav_core.records.errors import PavError
from pav_core.rollouts import messages
from pav_core.rollouts.bag import StepClock
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, Allowance, episode_path
from pav_core.rollouts.recording import MAX_STALL, Recording
from pav_core.rollouts.storage import RawMessage

MAX_WAITING_BYTES = 32 * 2**20
"""Past this, `add` waits for the disk. Only a loop that runs far faster than a robot gets there."""
_BYTES_OF_AN_EVENT = 1024
_log = logging.getLogger(__name__)


class EpisodeWriter:
    """One episode's bag. Call it from one thread; another thread packs and writes the messages.

    If the process dies, the bag holds all but the last `recording.FLUSH_PERIOD` s. It opens with its label
    if it had one, and otherwise as `aborted`. A fault in writing is raised by the next call.
    """

    def __init__(
        self, folder: Path, info: EpisodeInfo, finish: Callable[[Boundary], Boundary] | None = None
    ) -> None:
        """The writing thread applies `finish` to each boundary: work that would delay the control loop."""
        messages.check_sizes(info)
        self.path = episode_path(folder, info.episode_id)
        self._episode_id = info.episode_id
        self._finish = finish
        start = time_ns()
        # Only the writing thread touches these four.
        self._narrator = messages.Narrator(info, start)
        self._clock = StepClock(start, info.control_rate)
        self._allowance = Allowance()
        self._is_full = False
        self._recording = Recording(self.path, info.episode_id)
        self._put(lambda: self._narrator.start(start))

    def add(self, event: messages.Event) -> None:
        """The next event. Its arrays must not change afterwards.

        A second decision or boundary of one step replaces the first. Once the bag has reached a size limit,
        further events are left out, and the label and the end are still written.
        """
        messages.check_sizes(event)
        arrays = sum(getattr(value, "nbytes", 0) for value in vars(event).values())
        self._recording.wait_for_room(MAX_WAITING_BYTES)
        size = _BYTES_OF_AN_EVENT + arrays + messages.picture_bytes(event)
        self._recording.put_later(lambda: self._pack(event), size)
        self._raise_fault()

    def label(self, outcome: Outcome, reason: str = "") -> None:
        """Return once the label, and all before it, is on the disk. It holds if `end` is never reached."""
        self._put(lambda: [(messages.LABELS_TOPIC, messages.pack_label(self._episode_id, outcome, reason))])
        self._recording.sync()
        self._raise_fault()

    def end(self, outcome: Outcome, reason: str = "") -> Path:
        """Close the bag with this outcome, whatever `label` was given, and wait until it is on the disk."""
        self._put(lambda: self._narrator.end(outcome, reason, self._clock.now))
        self._recording.close()
        if not self._recording.finished.wait(MAX_STALL):
            raise PavError(f"{self.path} is not written after {MAX_STALL:g} s", "Record to a faster disk")
        self._raise_fault()
        return self.path

    def _put(self, tell: Callable[[], messages.Told]) -> None:
        self._recording.put_later(lambda: self._counted(tell(), self._clock.now), _BYTES_OF_AN_EVENT)

    def _pack(self, event: messages.Event) -> list[RawMessage]:
        if self._is_full:
            return []
        if self._finish and isinstance(event, Boundary):
            event = self._finish(event)
        stamp, pixels = self._clock.stamp(event), messages.picture_bytes(event)
        told = self._narrator.pack(event, stamp)
        steps = event.step + isinstance(event, ExecutedStep)
        size = sum(len(data) for _, data in told)
        if steps > MAX_EPISODE_STEPS or not self._allowance.has_room(self._episode_id, size, pixels):
            self._is_full = True
            _log.warning(
                "%s has reached a bag's size limit. It keeps the first %d steps, and will keep the label.",
                self.path,
                self._narrator.counts.steps,
            )
            return []
        self._narrator.count(event, told)
        return self._counted(told, stamp, pixels)

    def _counted(self, told: messages.Told, stamp: int, pixels: int = 0) -> list[RawMessage]:
        for topic, data in told:
            self._allowance.count(self._episode_id, topic, len(data), pixels)
        return [RawMessage.of_pav(topic, stamp, data) for topic, data in told]

    def _raise_fault(self) -> None:
        if self._recording.fault:
            raise self._recording.fault
