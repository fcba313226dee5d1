"""Training a verifier in a process of its own, so that no episode waits for it."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from pav_core.control.learn.verifiers import Shelf
from pav_core.records.errors import PavError
from pav_core.records.plugins import tell_exception

_DEADLINE = 3600
"""s."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Order(BaseModel):
    shelf: Path
    task: str
    bags: list[Path]
    anchor: int
    """The fixed horizon that the verifier starts from."""
    episodes: int
    niceness: int


class Trainer:
    """Runs one training at a time. A process that is killed leaves its training to end by itself."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Order] | None = None

    @property
    def is_busy(self) -> bool:
        if self._running and (status := self._running[0].poll()) is not None:
            order, self._running = self._running[1], None
            if status:  # Noted, or else it would be tried again before every episode.
                with suppress(OSError):
                    fault = f"Its process ended with status {status}, perhaps for lack of memory."
                    Shelf(order.shelf).add_fault(order.anchor, order.episodes, fault)
        return self._running is not None

    def start(self, order: Order) -> None:
        with tempfile.TemporaryFile() as file:  # A pipe would block until the process has started.
            file.write(order.model_dump_json().encode())
            file.seek(0)
            process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=file,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ONE_THREAD,
            )
        self._running = process, order

    def stop(self) -> None:
        if self._running:
            self._running[0].kill()
            self._running[0].wait()
            self._running = None


def carry_out(order: Order) -> None:
    """Leave a verifier or a fault on the shelf. If another process is at it, wait for that one instead."""
    from pav_core.control.training import train_verifier

    shelf = Shelf(order.shelf)
    shelf.folder.mkdir(parents=True, exist_ok=True)
    with suppress(Timeout), FileLock(shelf.folder / ".training.lock", _DEADLINE):
        shelf.refresh()
        if shelf.trained_at >= order.episodes:
            return
        try:
            with tempfile.TemporaryDirectory() as scratch:
                train_verifier(order.bags, Path(scratch), baseline=order.anchor, seed=0, task=order.task)
                shelf.add_trained(Path(scratch), order.task, order.anchor, order.episodes)
        except Exception as error:  # Nobody reads this process's output. The verdict tells of the fault.
            fault = str(error) if isinstance(error, PavError) else f"{tell_exception(error)}."
            shelf.add_fault(order.anchor, order.episodes, fault)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the program that started it.
    signal.alarm(_DEADLINE)
    given = Order.model_validate_json(sys.stdin.buffer.read())
    os.nice(given.niceness)
    carry_out(given)
