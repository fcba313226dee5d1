"""Workers on a Ray cluster. Ray places the tasks, and runs again those of a worker that was lost."""

import logging
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any, TypeVar

from pav_core.evaluation.workers.process import call_worker, result_of
from pav_core.evaluation.workers.worker import Setup, Worker
from pav_core.policies.wire import api_key
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra

Item = TypeVar("Item")
T = TypeVar("T")

JOIN_SECONDS = 60
_RETRIES = 3
_CONNECT_SECONDS = 5
_START_IT = "Start it with `ray start --head`, and run this command on one of its machines"


class Cluster:
    def __init__(self, setup: Setup, address: str, workers: int | None) -> None:
        """`workers` limits the tasks that run at once; by default the cluster's CPUs do."""
        _check_reachable(address)
        import ray

        ray.init(address, logging_level=logging.ERROR)
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if not cpus:
            ray.shutdown()
            raise PavError(f"The Ray cluster at {address} has no CPU", "Add a machine with `ray start`")
        self._at_once = workers or 2 * cpus
        self._task: Any = ray.remote(num_cpus=1, max_retries=_RETRIES)(call_worker)
        self._setup = setup

    def map(self, function: Callable[[Worker, Item], T], items: Iterable[Item]) -> Iterator[T]:
        import ray

        ordered: deque[Any] = deque()
        running: list[Any] = []
        for item in items:
            ordered.append(self._task.remote(self._setup, os.getcwd(), api_key(), function, item))
            running.append(ordered[-1])
            if len(running) >= self._at_once:
                running = ray.wait(running)[1]
            while ordered and ordered[0] not in running:
                yield _fetch(ordered.popleft())
        yield from map(_fetch, ordered)

    def close(self) -> None:
        import ray

        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would try for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise PavError(f"{address!r:.80} is no cluster address", "Write HOST:PORT, as `ray start` prints it")
    with needs_extra("ray"):
        import_module("ray")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise PavError(f"The Ray cluster at {address} cannot be reached: {error}", _START_IT) from None
    # An attempt to join cannot be interrupted, so the first one is made in a process that can be ended.
    command = [sys.executable, "-c", "import ray, sys; ray.init(sys.argv[1])", address]
    try:
        trial = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=JOIN_SECONDS
        )
        fault = trial.stderr.strip()[-300:].rpartition("Error: ")[2] if trial.returncode else None
    except subprocess.TimeoutExpired:
        fault = f"no answer from Ray within {JOIN_SECONDS} s"
    if fault is not None:
        raise PavError(
            f"Cannot join the Ray cluster at {address}: {fault}",
            "Give the address that `ray start` printed, and run on one of the cluster's machines",
        )


def _fetch(reference: Any) -> Any:
    import ray

    try:
        return result_of(ray.get(reference))
    except ray.exceptions.RayError as error:
        raise PavError(
            f"The cluster could not finish a task: {str(error).strip().splitlines()[-1]:.300}",
            "Check that every machine has memory and this release of pav_core, then run the command again",
        ) from None
