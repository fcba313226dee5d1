"""Sorts the executor's messages into one recording for each episode, and reports the state of each.

Call it from one thread. Topics arrive in no fixed order, so any message opens its episode's bag, and the
bag closes only when it holds as many messages as the episode's end announces.
"""

import logging
import os
import shutil
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from pav_core.records.errors import PavError
from pav_core.records.files import remove_stale_drafts
from pav_core.rollouts import messages
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, Allowance, episode_path
from pav_core.rollouts.recording import MAX_STALL, Recording, State
from pav_core.rollouts.storage import RawMessage
from pav_core.rollouts.views import small_frame

logger = logging.getLogger(__name__)

STRAGGLER_DEADLINE = 5.0
"""s to wait, after an episode's end, for its last messages on the other topics."""
_SHORTEST_SAMPLE = 5.0
"""s of an episode, below which its size says little about the rate of recording."""
_CHECK_NODES = "Start the recorder before the episode, and check the executor's log"


@dataclass
class LiveEpisode:
    recording: Recording
    received: Counter[str] = field(default_factory=Counter)
    outcome: str = ""
    deadline: float = float("inf")
    state: State = State.IDLE
    """As `Recorder.poll` last reported it."""
    census: messages.Census = field(default_factory=messages.Census)
    allowance: Allowance = field(default_factory=Allowance)
    first_time: int = 0
    last_time: int = 0
    """ns: when its first and last messages were recorded."""

    @property
    def missing(self) -> str:
        """What has not come of it, in words; empty when all has."""
        if not self.census.has_ended:
            return "The executor never ended the episode"
        shortfall = self.census.shortfall(self.received)
        if unrecorded := self.census.unrecorded:
            shortfall = shortfall or f"nothing came on {', '.join(unrecorded)}"
        return shortfall and f"Part of the episode never reached the recorder: {shortfall}"

    @property
    def running(self) -> bool:
        return self.deadline == float("inf") and self.recording.state == State.RECORDING


class Recorder:
    def __init__(self, folder: Path, needed_bytes: int, bytes_per_minute: int = 0) -> None:
        self.folder = folder.expanduser().absolute()
        self.needed_bytes = needed_bytes
        self.bytes_per_minute = bytes_per_minute
        """Of recording: as estimated, and then as measured on the last saved episode."""
        self._executor_seen = False
        self.last: LiveEpisode | None = None
        """The running episode, or else the last one."""
        self._open: dict[str, LiveEpisode] = {}
        self._closed: deque[str] = deque(maxlen=100)
        self._latched: deque[RawMessage] = deque(maxlen=32)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            remove_stale_drafts(self.folder)
        except OSError as error:
            raise PavError(f"Cannot make {self.folder}: {error.strerror}", "Set rollouts:=DIR") from None

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def check_disk(self) -> tuple[int, PavError | None]:
        """The free bytes, and why no episode may start, if none may."""
        if not (self.folder.is_dir() and os.access(self.folder, os.W_OK)):
            return 0, PavError(f"{self.folder} is gone or read-only", "Check the disk and the permissions")
        free = shutil.disk_usage(self.folder).free
        if free >= self.needed_bytes:
            return free, None
        return free, PavError(
            f"{self.folder} has {free / 1e9:.2f} GB free; an episode needs {self.needed_bytes / 1e9:.2f} GB",
            "Free some space, or lower the recorder's min_free_gb",
        )

    def put(self, raw: RawMessage) -> None:
        """A message on one of the executor's topics. A time of 0 stands for the message's own stamp."""
        try:
            message = messages.deserialize(raw.data, raw.type_name)
        except messages.BadMessage as error:
            logger.error("Left out a message on %s: %s. Build all nodes from one release.", raw.topic, error)
            return
        episode_id = messages.episode_id_of(message)
        if episode_id in self._closed:
            logger.warning("Left out a message of episode %r, whose bag is closed", episode_id)
            return
        raw = raw._replace(time=raw.time or messages.header_stamp(raw.data))
        episode = self._open.get(episode_id) or self._begin(episode_id, raw.time)
        try:
            messages.check_sizes(message)
            episode.allowance.count(episode_id, raw.topic, len(raw.data), messages.picture_bytes(message))
        except PavError as error:
            episode.recording.close(error)
        episode.recording.put(raw)
        episode.received[raw.topic] += 1
        episode.census.note(raw.topic, message)
        episode.last_time = raw.time
        if raw.topic == messages.EPISODE_TOPIC and message.event == message.END:
            episode.outcome = message.outcome
            episode.deadline = monotonic() + STRAGGLER_DEADLINE
        if episode.received[messages.STEP_TOPIC] > MAX_EPISODE_STEPS:
            cause = f"The episode is longer than {MAX_EPISODE_STEPS} steps"
            episode.recording.close(PavError(cause, "Lower max_steps"))
        elif not episode.missing:
            episode.recording.close()

    def put_view(self, raw: RawMessage, *, latched: bool = False, width: int = 0) -> None:
        """A message for the replay. A latched one also goes into the bags of later episodes."""
        if latched and all(raw.data != known.data for known in self._latched):
            self._latched.append(raw)
        if self.last and self.last.running and raw.time:
            self.last.recording.put_view(raw, partial(small_frame, width=width) if width else None)

    def count_lost(self, topic: str, count: int) -> None:
        if self.last and self.last.running:
            self.last.recording.count_lost(topic, count)

    def see_executor(self, is_there: bool) -> None:
        if self._executor_seen and not is_there:
            self.expect_no_more()
        self._executor_seen = is_there

    def expect_no_more(self) -> None:
        """Start the deadline of each open episode, since its executor has gone or has begun another."""
        for episode in self._open.values():
            episode.deadline = min(episode.deadline, monotonic() + STRAGGLER_DEADLINE)

    def abandon(self, cause: str) -> None:
        """Close every open bag now. Those that are not whole are marked with `cause`."""
        for episode in self._open.values():
            episode.recording.close(PavError(cause, "Run the episode again"))

    def poll(self) -> list[LiveEpisode]:
        """Apply the deadlines, and return the episodes whose state has changed since the last call."""
        changed = []
        for episode_id, episode in list(self._open.items()):
            if monotonic() > episode.deadline:
                episode.recording.close(PavError(episode.missing, _CHECK_NODES) if episode.missing else None)
            finished, state = episode.recording.finished.is_set(), episode.recording.state
            if state != episode.state:
                episode.state = state
                changed.append(episode)
            if finished:
                self._closed.append(episode_id)
                del self._open[episode_id]
                seconds = (episode.last_time - episode.first_time) / 1e9
                if state == State.SAVED and seconds >= _SHORTEST_SAMPLE:
                    self.bytes_per_minute = round(episode.recording.size * 60 / seconds)
        return changed

    def status(self, episode: LiveEpisode | None) -> dict[str, Any]:
        """The fields of a RecorderStatus message about `episode`."""
        free, refusal = self.check_disk()
        status = {
            "ready": refusal is None,
            "reason": str(refusal or ""),
            "folder": str(self.folder),
            "free_bytes": free,
            "needed_bytes": self.needed_bytes,
            "bytes_per_minute": self.bytes_per_minute,
        }
        if not episode:
            return status
        recording = episode.recording
        state, lost = recording.state, recording.lost
        return status | {
            "episode_id": recording.episode_id,
            "path": str(recording.path),
            "state": int(state),
            "fault": str(recording.fault or ""),
            "outcome": episode.outcome if state == State.SAVED else "",
            "lost_topics": list(lost),
            "lost_counts": list(lost.values()),
        }

    def labelling(self, episode_id: str, label: str) -> Callable[[], Path]:
        """The work of labelling an episode (the last, if none is named), which another thread may do."""
        live = self._open.get(episode_id)
        if self.last and episode_id in ("", self.last.recording.episode_id):
            live = self.last
        if not (live or episode_id):
            raise PavError("No episode has been recorded since the recorder started", "Name one by its id")
        path = live.recording.path if live else episode_path(self.folder, episode_id)

        def work() -> Path:
            if live:
                _wait_until_saved(live)
            elif not path.is_dir():
                raise PavError(f"{self.folder} has no episode {episode_id!r:.80}", "Check the id")
            outcome = set_label(path, label)
            if live:
                live.outcome = outcome
            return path

        return work

    def _begin(self, episode_id: str, time: int) -> LiveEpisode:
        self.expect_no_more()
        recording = Recording(episode_path(self.folder, episode_id), episode_id, self.check_disk()[1])
        for latched in self._latched:
            recording.put_view(latched._replace(time=time))
        self.last = self._open[episode_id] = LiveEpisode(recording, first_time=time)
        return self.last


def _wait_until_saved(episode: LiveEpisode) -> None:
    finished = episode.recording.finished
    # A label sent on the goal's result can overtake the episode's end.
    if not finished.wait(STRAGGLER_DEADLINE / 2) and episode.running:
        raise PavError("The episode is still running", "Label it afterwards, or call /pav/end_episode")
    if not finished.wait(MAX_STALL):
        raise PavError("The episode is still being written", "Label it when it is saved")
