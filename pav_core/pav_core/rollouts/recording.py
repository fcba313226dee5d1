"""Writes one running episode on a thread of its own, for the ROS recorder and for `streaming`."""

import errno
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from enum import IntEnum
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import filelock  # noqa: F401  Now, since importing it on the writing thread would hold up a control loop.

from pav_core.records.errors import PavError
from pav_core.records.files import new_folder, sync
from pav_core.rollouts import messages
from pav_core.rollouts.layout import MAX_MESSAGE_BYTES, UNCLOSED
from pav_core.rollouts.storage import RawMessage
from pav_core.rollouts.writer import McapFile, write_metadata

FLUSH_PERIOD = 0.25
"""s: the longest that a written message stays in this process alone."""
MAX_VIEW_DELAY = 1.0
"""s that a message for the view may wait for the disk before it is dropped and counted."""
MAX_STALL = 30.0
"""s that one of the episode's own messages may wait before the recording fails."""
MAX_BACKLOG_BYTES = 256 * 2**20
"""For the episode's own messages, and again for the view's."""


class State(IntEnum):
    """As in RecorderStatus.msg."""

    IDLE = 0
    RECORDING = 1
    SAVED = 2
    FAILED = 3


class _Waiting(NamedTuple):
    make: Callable[[], Iterable[RawMessage]]
    size: int
    since: float
    topic: str = ""
    synced: threading.Event | None = None
    """To be set once this, and all before it, is on the disk."""


class _Backlog:
    def __init__(self) -> None:
        self._items: deque[_Waiting] = deque()
        self.bytes = 0

    def __bool__(self) -> bool:
        return bool(self._items)

    @property
    def delay(self) -> float:
        """s that the oldest message has waited."""
        return monotonic() - self._items[0].since if self._items else 0.0

    def offer(self, waiting: _Waiting) -> bool:
        fits = self.bytes + waiting.size <= MAX_BACKLOG_BYTES
        if fits:
            self._items.append(waiting)
            self.bytes += waiting.size
        return fits

    def take(self) -> _Waiting:
        waiting = self._items.popleft()
        self.bytes -= waiting.size
        return waiting


class Recording:
    """The episode's own messages are written first, and never dropped. Those for replays may be."""

    def __init__(self, path: Path, episode_id: str, refusal: PavError | None = None) -> None:
        """With a `refusal`, nothing is written."""
        self.path = path
        self.episode_id = episode_id
        self.fault = refusal
        self.finished = threading.Event()
        """Set once nothing more will be written."""
        self.size = 0
        """Bytes, once it is saved."""
        self._lost: Counter[str] = Counter()
        self._own, self._view = _Backlog(), _Backlog()
        self._closing = False
        self._changed = threading.Condition()
        if refusal:
            self.finished.set()
        else:
            threading.Thread(target=self._run, name="recording", daemon=True).start()

    @property
    def state(self) -> State:
        finished = self.finished.is_set()  # Read first: the writer sets the fault before it.
        return State.FAILED if self.fault else State.SAVED if finished else State.RECORDING

    @property
    def lost(self) -> dict[str, int]:
        with self._changed:
            return dict(self._lost)

    def put(self, message: RawMessage) -> None:
        """One of the episode's own messages."""
        if len(message.data) > MAX_MESSAGE_BYTES:
            cause = f"A message on {message.topic} is larger than {MAX_MESSAGE_BYTES >> 20} MiB"
            self.close(PavError(cause, "Check what publishes there"))
        self.put_later(lambda: [message], len(message.data))

    def put_later(self, make: Callable[[], Iterable[RawMessage]], size: int) -> None:
        """Messages of the episode that the writing thread is to `make`, from about `size` bytes of data."""
        self._offer(_Waiting(make, size, monotonic()))

    def put_view(self, message: RawMessage, shrink: Callable[[RawMessage], RawMessage] | None = None) -> None:
        """A message that only a replay needs. The writing thread calls `shrink` on it."""
        size = len(message.data)
        waiting = _Waiting(lambda: [shrink(message) if shrink else message], size, monotonic(), message.topic)
        with self._changed:
            if self._closing or self.fault:
                return
            if size > MAX_MESSAGE_BYTES or not self._view.offer(waiting):
                self._lost[message.topic] += 1
            self._changed.notify_all()

    def wait_for_room(self, backlog_bytes: int) -> None:
        """For a caller that can outrun any disk: wait until at most that much is waiting to be written."""
        with self._changed:
            self._changed.wait_for(lambda: self._own.bytes <= backlog_bytes or self.fault, MAX_STALL)

    def sync(self) -> None:
        """Return once the episode's messages so far are on the disk, or else `fault` is set."""
        synced, deadline = threading.Event(), monotonic() + MAX_STALL
        self._offer(_Waiting(list, 0, monotonic(), synced=synced))
        while not (synced.wait(FLUSH_PERIOD) or self.finished.is_set() or self.fault):
            if monotonic() > deadline:
                self.close(self._too_slow())

    def count_lost(self, topic: str, count: int) -> None:
        """Messages that never arrived."""
        with self._changed:
            self._lost[topic] += count

    def close(self, fault: PavError | None = None) -> None:
        """Write what is waiting, then close the bag. A `fault` says why the episode is not whole."""
        with self._changed:
            if not self._closing:
                self._closing, self.fault = True, self.fault or fault
            self._changed.notify_all()

    def _offer(self, waiting: _Waiting) -> None:
        with self._changed:
            if self._closing or self.fault:
                return
            if self._own.delay > MAX_STALL or not self._own.offer(waiting):
                self.close(self._too_slow())
            self._changed.notify_all()

    def _too_slow(self) -> PavError:
        remedy = "Record to a faster disk, or record fewer or smaller pictures"
        return PavError(f"Writing to {self.path} falls too far behind", remedy)

    def _run(self) -> None:
        try:
            self._write()
        except PavError as error:
            self.fault = error
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY):
                remedy = "Give each episode an id of its own, and run one recorder for each executor"
                self.fault = PavError(f"{self.path} exists already", remedy)
            else:
                remedy = "Free some space, or record to another disk"
                self.fault = PavError(f"Cannot write {self.path}: {error.strerror}", remedy)
        except Exception as error:
            self.fault = PavError(f"Cannot write {self.path}: {error!r}", "Report this as a bug")
            raise
        finally:
            with self._changed:
                self._own, self._view = _Backlog(), _Backlog()
                self._changed.notify_all()
            self.finished.set()

    def _write(self) -> None:
        if self.path.exists():
            raise FileExistsError(errno.EEXIST, "File exists")
        recording = self.path / f"{self.path.name}_0.mcap"
        # The bag stays a draft until it holds an episode, so that a kill never leaves one that does not open.
        with (
            ExitStack() as hidden,
            McapFile((draft := hidden.enter_context(new_folder(self.path))) / recording.name) as file,
        ):
            (draft / UNCLOSED).touch()
            time, flushed = 0, 0.0
            while (waiting := self._next()) or not self._drained():
                for message in waiting.make() if waiting else ():
                    file.write(message)
                    time = max(time, message.time)
                    if message.topic == messages.EPISODE_TOPIC:
                        file.flush()
                        hidden.close()
                if waiting and waiting.synced:
                    file.sync()
                    sync(self.path)
                    sync(self.path.parent)
                    waiting.synced.set()
                if monotonic() - flushed > FLUSH_PERIOD / 2:
                    file.flush()
                    flushed = monotonic()
            if self.fault:
                label = messages.pack_label(self.episode_id, "aborted", self.fault.cause)
                file.write(RawMessage.of_pav(messages.LABELS_TOPIC, time, label))
            if lost := self.lost:
                losses = messages.pack_losses(self.episode_id, lost)
                file.write(RawMessage.of_pav(messages.LOSSES_TOPIC, time, losses))
            file.finish(sync=True)
            hidden.close()
            write_metadata(self.path, [recording])  # While the file's lock still says that it is live.
            (self.path / UNCLOSED).unlink()
        sync(self.path.parent)
        self.size = recording.stat().st_size

    def _drained(self) -> bool:
        with self._changed:
            return self._closing and not self._own and not self._view

    def _next(self) -> _Waiting | None:
        with self._changed:
            self._changed.wait_for(lambda: self._own or self._view or self._closing, FLUSH_PERIOD / 2)
            while self._view.delay > MAX_VIEW_DELAY:
                self._lost[self._view.take().topic] += 1
            backlog = self._own or self._view
            self._changed.notify_all()
            return backlog.take() if backlog else None
