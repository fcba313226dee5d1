"""A deadline that costs no new thread each time that it is set."""

import math
import threading
from collections.abc import Callable
from time import monotonic


class Watchdog:
    """Calls `expire` on a thread of its own, if a deadline passes before it is cleared."""

    def __init__(self, expire: Callable[[], None]) -> None:
        self._expire = expire
        self._changed = threading.Condition()
        self._deadline = math.inf
        self._wakes_at = -math.inf
        """When the thread will look next; minus infinity while there is no thread."""
        self._has_expired = False
        self._thread: threading.Thread | None = None

    def set(self, seconds: float) -> None:
        with self._changed:
            self._deadline, self._has_expired = monotonic() + seconds, False
            if self._wakes_at == -math.inf:
                self._wakes_at = self._deadline
                self._thread = threading.Thread(target=self._watch, name="deadline", daemon=True)
                self._thread.start()
            elif self._deadline < self._wakes_at:  # A later one can wait until the thread looks anyway.
                self._changed.notify()

    def clear(self) -> bool:
        """Returns whether the deadline had passed. From then on `expire` is not called."""
        with self._changed:
            self._deadline = math.inf
            return self._has_expired

    def rest(self) -> None:
        """Clear the deadline, and end the thread now. The next `set` starts another."""
        with self._changed:
            self._deadline = math.inf
            self._changed.notify()
        if self._thread:
            self._thread.join(1)

    def _watch(self) -> None:
        """Ends once it finds no deadline."""
        with self._changed:
            while monotonic() < self._deadline < math.inf:
                self._wakes_at = self._deadline
                self._changed.wait(self._deadline - monotonic())
            self._wakes_at = -math.inf
            if self._deadline < math.inf:
                self._has_expired = True
                self._expire()
