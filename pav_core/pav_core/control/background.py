"""A thread for what must not hold up the control tick."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Worker:
    """Runs one call at a time. Unlike ThreadPoolExecutor's threads, it cannot keep a process from exiting."""

    def __init__(self, on_done: Callable[[], None]) -> None:
        """`on_done` is called on the worker's thread after each call."""
        self._on_done = on_done
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any], bool] | None] = SimpleQueue()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def submit(self, call: Callable[[], T], *, quietly: bool = False) -> "Future[T]":
        """`quietly` leaves out `on_done`."""
        future: Future[T] = Future()
        self._calls.put((call, future, quietly))
        return future

    def close(self, seconds: float) -> None:
        """Wait at most that long for the running call."""
        self._closed = True
        self._calls.put(None)
        self._thread.join(seconds)

    def _run(self) -> None:
        for call, future, quietly in iter(self._calls.get, None):
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)
            if self._closed:
                return
            if not quietly:
                self._on_done()
