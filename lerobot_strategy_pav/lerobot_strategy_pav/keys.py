"""The operator's keys. The arrows, Esc and their letters mean what they mean in `lerobot-record`."""

from contextlib import suppress
from enum import Enum, auto
from queue import Empty, SimpleQueue
from threading import Event

_POLL_SECONDS = 0.1


class Key(Enum):
    SUCCESS = auto()
    FAILURE = auto()
    NEXT = auto()
    DISCARD = auto()
    UNDO = auto()
    QUIT = auto()


_NAMES = {
    "s": Key.SUCCESS,
    "f": Key.FAILURE,
    "right": Key.NEXT,
    "n": Key.NEXT,
    "left": Key.DISCARD,
    "r": Key.DISCARD,
    "u": Key.UNDO,
    "backspace": Key.UNDO,
    "esc": Key.QUIT,
    "q": Key.QUIT,
}


class Keyboard:
    """Hands keys from a listener's thread to the session. Quitting overrides all that was pressed before."""

    def __init__(self, shutdown: Event) -> None:
        """`shutdown` is set by Ctrl-C, and by the key that quits."""
        self._shutdown = shutdown
        self._pressed: SimpleQueue[Key] = SimpleQueue()

    def press(self, name: str) -> None:
        """`name` is as LeRobot's listeners give it."""
        key = _NAMES.get(name.lower())
        if key is Key.QUIT:
            self._shutdown.set()
        elif key:
            self._pressed.put(key)

    def poll(self, *wanted: Key, seconds: float = 0) -> Key | None:
        """QUIT, or the next key if it is one of `wanted`. Any other key is dropped."""
        with suppress(Empty):
            key = self._pressed.get(timeout=seconds)
            if key in wanted and not self._shutdown.is_set():
                return key
        return Key.QUIT if self._shutdown.is_set() else None

    def wait_for(self, *wanted: Key) -> Key:
        while not (key := self.poll(*wanted, seconds=_POLL_SECONDS)):
            pass
        return key

    def forget(self, *stale: Key) -> None:
        """Drop these keys from those that were pressed and not yet taken."""
        for _ in range(self._pressed.qsize()):
            if (key := self._pressed.get()) not in stale:
                self._pressed.put(key)
