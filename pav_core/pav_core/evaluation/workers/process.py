"""The one worker of a process that was started for a run, on this machine or on a cluster."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pav_core.evaluation.workers.worker import Setup, Worker
from pav_core.policies.wire import API_KEY_VARIABLE
from pav_core.records.errors import PavError

Item = TypeVar("Item")
T = TypeVar("T")

_own_workers: list[Worker] = []


def call_worker(
    setup: Setup, folder: str, key: str, function: Callable[[Worker, Item], T], item: Item
) -> T | PavError | OSError:
    """The worker is opened by the first call, and kept for the next. Pass what comes back to `result_of`.

    `key` is that of the policy's server, for a worker on another machine.
    """
    if not _own_workers:
        logging.basicConfig(format="%(levelname)s: %(message)s")
        if key:  # Not through Ray's environment, which its dashboard shows.
            os.environ[API_KEY_VARIABLE] = key
        with suppress(OSError):
            os.chdir(folder)  # Relative paths then mean the same wherever the folder is shared.
        _own_workers.append(Worker(setup))
    try:
        return function(_own_workers[0], item)
    except (PavError, OSError) as error:
        return error  # Raised, it would come back wrapped in a traceback.


def result_of(reply: T | PavError | OSError) -> T:
    if isinstance(reply, PavError | OSError):
        raise reply
    return reply
