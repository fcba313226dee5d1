"""A scripted stand-in for openpi's policy server, on loopback, for tests.

Like the original, it runs the policy on its event loop: while a script waits, it answers no ping.
"""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress

import numpy as np
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from pav_core.policies import wire
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats

Script = Callable[[Message], Message | bytes | str]
"""From a request to its reply. Bytes go out as they are, and text is an error message."""

_PATIENCE = 30.0


class Crash(Exception):
    """Raised by a script: the server dies without a word."""


def ramp(request: Message, step: float = 0.01, length: int = 50) -> Floats:
    """(length, 8): the observed state, with joint 1 rising from it by `step` rad a row."""
    chunk = np.tile(request["observation/state"], (length, 1))
    chunk[:, 0] += step * np.arange(length)
    return chunk


class FakePolicyServer:
    def __init__(self, script: Script | None = None, metadata: Message | None = None) -> None:
        """Without a script, every chunk holds the observed pose. Both may be replaced at any time."""
        self.script: Script = script or (lambda request: {"actions": ramp(request, 0)})
        self.metadata = metadata or {}
        self.requests: list[Message] = []
        """Includes the one that the script is answering."""
        self.headers: list[Mapping[str, str]] = []
        """One for each connection so far."""
        self.port = 0
        self._stopping = threading.Event()

    @property
    def url(self) -> str:
        return f"ws://127.0.0.1:{self.port}"

    def sleep(self, seconds: float) -> None:
        """For scripts: block the whole server for that long, or until it is stopped."""
        if self._stopping.wait(seconds):
            raise Crash

    def start(self) -> None:
        """Listen on a free port; after a stop or a crash, on the same one again."""
        if self.port:
            self.stop()
        self._stopping.clear()
        listening: Future[int] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(listening)), daemon=True)
        self._thread.start()
        self.port = listening.result(_PATIENCE)

    def stop(self) -> None:
        """Die as a killed process does."""
        self._stopping.set()
        self._thread.join(_PATIENCE)

    def __enter__(self) -> "FakePolicyServer":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def _run(self, listening: Future[int]) -> None:
        async with serve(
            self._answer, "127.0.0.1", self.port, compression=None, max_size=None, logger=wire.LIBRARY_LOGGER
        ) as server:
            listening.set_result(next(iter(server.sockets)).getsockname()[1])
            await asyncio.to_thread(self._stopping.wait)
            for connection in server.connections:
                connection.transport.abort()

    async def _answer(self, connection: ServerConnection) -> None:
        assert connection.request
        self.headers.append(connection.request.headers)
        with suppress(ConnectionClosed):
            await connection.send(wire.pack(self.metadata))
            async for frame in connection:
                self.requests.append(wire.unpack(frame))
                try:
                    reply = self.script(self.requests[-1])
                except Crash:
                    self._stopping.set()
                    connection.transport.abort()
                    return
                except Exception as error:
                    reply = f"Traceback (most recent call last):\n{type(error).__name__}: {error}\n"
                await connection.send(wire.pack(reply) if isinstance(reply, dict) else reply)
                if isinstance(reply, str):
                    return
