"""Writes an episode of a Python loop while it runs, through the same `Recording` as the ROS recorder."""

from collections.abc import Callable
from pathlib import Path
from time import time_ns

from pav_core.records.episode import Boundary, EpisodeInfo, Outcome
from pav_core.records.errors import PavError
from pav_core.rollouts import messages
from pav_core.rollouts.layout import episode_path
from pav_core.rollouts.packing import Packer
from pav_core.rollouts.recording import MAX_STALL, Recording
from pav_core.rollouts.storage import RawMessage

MAX_WAITING_BYTES = 32 * 2**20
"""Past this, `add` waits for the disk. Only a loop that runs far faster than a robot gets there."""
_BYTES_OF_AN_EVENT = 1024


class EpisodeWriter:
    """One episode's bag. Call it from one thread; another thread packs and writes the messages.

    If the process dies, the bag holds all but the last `recording.FLUSH_PERIOD` s. It opens with its label
    if it had one, and otherwise as `aborted`. A fault in writing is raised by the next call.
    """

    def __init__(
        self, folder: Path, info: EpisodeInfo, finish: Callable[[Boundary], Boundary] | None = None
    ) -> None:
        """The writing thread applies `finish` to each boundary: work that would delay the control loop."""
        self.path = episode_path(folder, info.episode_id)
        self._finish = finish
        self._packer = Packer(info, time_ns())  # From here on, only the writing thread touches it.
        self._recording = Recording(self.path, info.episode_id)
        self._put(self._packer.start)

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
        self._put(lambda: self._packer.label(outcome, reason))
        self._recording.sync()
        self._raise_fault()

    def end(self, outcome: Outcome, reason: str = "") -> Path:
        """Close the bag with this outcome, whatever `label` was given, and wait until it is on the disk."""
        self._put(lambda: self._packer.end(outcome, reason))
        self._recording.close()
        if not self._recording.finished.wait(MAX_STALL):
            raise PavError(f"{self.path} is not written after {MAX_STALL:g} s", "Record to a faster disk")
        self._raise_fault()
        return self.path

    def _put(self, make: Callable[[], list[RawMessage]]) -> None:
        self._recording.put_later(make, _BYTES_OF_AN_EVENT)

    def _pack(self, event: messages.Event) -> list[RawMessage]:
        if self._finish and isinstance(event, Boundary) and not self._packer.is_full:
            event = self._finish(event)
        return self._packer.add(event)

    def _raise_fault(self) -> None:
        if self._recording.fault:
            raise self._recording.fault
