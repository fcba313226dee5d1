"""Episodes in parallel. Nothing that comes out depends on the number of workers."""

import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cached_property, partial
from multiprocessing.connection import Connection
from typing import Protocol, TypeVar

from pav_core.evaluation.workers.cluster import Cluster
from pav_core.evaluation.workers.process import call_worker, result_of
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.policies.base import PolicyInfo
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError

Item = TypeVar("Item")
T = TypeVar("T")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_QUEUED_FOR_EACH_WORKER = 8
"""Enough to keep the others busy behind one long episode, and few enough to bound memory."""
_log = logging.getLogger(__name__)


class Pool(Protocol):
    def map(self, function: Callable[[Worker, Item], T], items: Iterable[Item]) -> Iterator[T]: ...

    def close(self) -> None: ...


class Runner:
    """Use it in a `with` block; with several workers, a script also needs `if __name__ == "__main__":`."""

    def __init__(
        self, setup: Setup | None = None, workers: int | None = None, cluster: str | None = None
    ) -> None:
        """`cluster` is the address of a Ray cluster. Without it, one worker is this process itself."""
        self.setup = setup or Setup()
        if cluster is not None:
            self._pool: Pool = Cluster(self.setup, cluster, workers)
        else:
            self._pool = _Processes(self.setup, workers) if workers and workers > 1 else _Here(self.setup)

    @cached_property
    def policy_info(self) -> PolicyInfo:
        [info] = self.map(_policy_info, [None])
        return info

    def map(self, function: Callable[[Worker, Item], T], items: Iterable[Item]) -> Iterator[T]:
        """`function(worker, item)` for each item, in their order. `function` must be importable by name."""
        return self._pool.map(function, items)

    def run(self, jobs: Iterable[Job]) -> Iterator[EpisodeRecord]:
        return self.map(Worker.run, jobs)

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Here:
    def __init__(self, setup: Setup) -> None:
        self._worker = Worker(setup)

    def map(self, function: Callable[[Worker, Item], T], items: Iterable[Item]) -> Iterator[T]:
        return (function(self._worker, item) for item in items)

    def close(self) -> None:
        self._worker.close()


class _Processes:
    def __init__(self, setup: Setup, workers: int) -> None:
        most = 2 * (os.cpu_count() or 1)
        if workers > most:
            _log.warning("Starting %d workers, not %d: two for each core of this machine.", most, workers)
        self._workers = min(workers, most)
        context = multiprocessing.get_context("spawn")  # A fork would copy torch's and EGL's threads' state.
        lifeline, self._lifeline = context.Pipe(duplex=False)
        self._executor = ProcessPoolExecutor(self._workers, context, _watch, (lifeline,))
        self._call = partial(call_worker, setup, os.getcwd(), "")
        with _settings_to_inherit():
            for _ in range(self._workers):  # Each starts a process, so that they load the policy together.
                self._executor.submit(self._call, _policy_info, None)

    def map(self, function: Callable[[Worker, Item], T], items: Iterable[Item]) -> Iterator[T]:
        futures = (self._executor.submit(self._call, function, item) for item in items)
        try:
            yield from map(result_of, _in_order(futures, self._workers))
        except BrokenProcessPool:
            raise PavError(
                "A worker process died, perhaps for lack of memory",
                "Run the same command again to resume, with fewer workers",
            ) from None

    def close(self) -> None:
        self._lifeline.close()
        self._executor.shutdown()


@contextmanager
def _settings_to_inherit() -> Iterator[None]:
    """A process started here uses one thread, and leaves Ctrl-C to its parent."""
    own = {name: os.environ[name] for name in ONE_THREAD if name in os.environ}
    os.environ.update(ONE_THREAD)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        for name in ONE_THREAD:
            del os.environ[name]
        os.environ.update(own)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _in_order(futures: Iterable[Future[T]], workers: int) -> Iterator[T]:
    """The results, drawing on the lazy `futures` only far enough ahead to keep `workers` busy."""
    pending: deque[Future[T]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) >= _QUEUED_FOR_EACH_WORKER * workers:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _policy_info(worker: Worker, _: None) -> PolicyInfo:
    return worker.policy.info


def _watch(lifeline: Connection) -> None:
    threading.Thread(target=_end_with, args=[lifeline], daemon=True).start()


def _end_with(lifeline: Connection) -> None:
    """Ends the process, even in mid-episode, when the parent closes its end or is killed."""
    lifeline.poll(None)
    os._exit(0)
