"""Sorts the executor's messages into one recording an episode, and says how each one stands.

Call it from one thread. Topics arrive in no fixed order, so any message opens its episode's bag, and the
bag closes only when it holds as many messages as the episode's end announces.
"""

import logging
import os
import shutil
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from pav_core.records.errors import PavError
from pav_core.rollouts import messages
from pav_core.rollouts.labels import set_label
from pav_core.rollouts.layout import MAX_EPISODE_STEPS, episode_path
from pav_core.rollouts.recording import MAX_STALL, Recording, State
from pav_core.rollouts.storage import RawMessage

logger = logging.getLogger(__name__)

STRAGGLER_DEADLINE = 5.0
"""s to wait, after an episode's end, for its last messages on the other topics."""
_COUNTED = (messages.DECISION_TOPIC, messages.STEP_TOPIC, messages.BOUNDARY_TOPIC)
_CHECK_NODES = "Start the recorder before the episode, and check the executor's log"


@dataclass
class LiveEpisode:
    recording: Recording
    received: Counter[str] = field(default_factory=Counter)
    announced: messages.Counts | None = None
    outcome: str = ""
    deadline: float = float("inf")
    state: State = State.IDLE
    """As `Recorder.poll` last reported it."""

    @property
    def counts(self) -> messages.Counts:
        return messages.Counts(*(self.received[topic] for topic in _COUNTED))

    @property
    def running(self) -> bool:
        return self.deadline == float("inf") and self.recording.state == State.RECORDING


class Recorder:
    def __init__(self, folder: Path, needed_bytes: int) -> None:
        self.folder = folder.expanduser().absolute()
        self.needed_bytes = needed_bytes
        self.last: LiveEpisode | None = None
        """The running episode, or else the last one."""
        self._open: dict[str, LiveEpisode] = {}
        self._closed: deque[str] = deque(maxlen=100)
        self._latched: deque[RawMessage] = deque(maxlen=32)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PavError(f"Cannot make {self.folder}: {error.strerror}", "Set `rollouts`") from None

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
        """A message on one of the executor's four topics. A time of 0 stands for the message's own stamp."""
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
        episode.recording.put(raw)
        episode.received[raw.topic] += 1
        if raw.topic == messages.EPISODE_TOPIC and message.event == message.END:
            episode.announced = messages.Counts(message.decisions, message.steps, message.boundaries)
            episode.outcome = message.outcome
            episode.deadline = monotonic() + STRAGGLER_DEADLINE
        if episode.counts.steps > MAX_EPISODE_STEPS:
            cause = f"The episode is longer than {MAX_EPISODE_STEPS} steps"
            episode.recording.close(PavError(cause, "Lower max_steps"))
        elif episode.counts == episode.announced:
            episode.recording.close()

    def put_view(self, raw: RawMessage, *, latched: bool = False) -> None:
        """A message for the replay. A latched one also goes into the bags of later episodes."""
        if latched and all(raw.data != known.data for known in self._latched):
            self._latched.append(raw)
        if self.last and self.last.running and raw.time:
            self.last.recording.put_view(raw)

    def count_lost(self, topic: str, count: int) -> None:
        if self.last and self.last.running:
            self.last.recording.count_lost(topic, count)

    def expect_no_more(self) -> None:
        """The executor has gone, or moved on: an open episode's end comes soon or never."""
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
                episode.recording.close(PavError(_what_is_missing(episode), _CHECK_NODES))
            finished, state = episode.recording.finished.is_set(), episode.recording.state
            if state != episode.state:
                episode.state = state
                changed.append(episode)
            if finished:
                self._closed.append(episode_id)
                del self._open[episode_id]
        return changed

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
        self.last = self._open[episode_id] = LiveEpisode(recording)
        return self.last


def _what_is_missing(episode: LiveEpisode) -> str:
    if episode.announced is None:
        return "The executor never ended the episode"
    return f"Part of the episode never reached the recorder: {episode.counts.shortfall(episode.announced)}"


def _wait_until_saved(episode: LiveEpisode) -> None:
    finished = episode.recording.finished
    # A label sent on the goal's result can overtake the episode's end.
    if not finished.wait(STRAGGLER_DEADLINE / 2) and episode.running:
        raise PavError("The episode is still running", "Label it afterwards, or call /pav/end_episode")
    if not finished.wait(MAX_STALL):
        raise PavError("The episode is still being written", "Label it when it is saved")
