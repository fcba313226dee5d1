"""The client of openpi's websocket protocol, with a deadline on every wait.

The protocol has no request identifiers. Whatever goes wrong therefore ends the connection, so that a late
reply can never be taken for the answer to a newer observation, and the next request opens a new one.
"""

import asyncio
import concurrent.futures
import re
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.uri import parse_uri

from pav_core.policies import wire
from pav_core.policies.backend import Backend, Card, Options
from pav_core.policies.profile import Deadlines, Profile
from pav_core.policies.wire import Message
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.settings import parse_settings

T = TypeVar("T")

_START_IT = "Start `pav serve` or openpi's server there, and check the address"
_START_IT_AGAIN = "See its log and start it again"
_TRACEBACK_TAIL = 100_000
"""Characters."""


class RequestAbandoned(PavError):
    def __init__(self) -> None:
        super().__init__("The request to the policy server was abandoned", "Start a new episode")


class _ConnectWithoutRedirects(connect):
    """Keeps the pictures and the API key from going to an address that the user did not name."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


class RemoteBackend(Backend):
    def __init__(self, address: str, profile: Profile | None = None) -> None:
        """Connect now. Without a `profile`, the server's own applies, or else the default one."""
        self._address = address
        self._name = _host_and_port(address)
        self._server = f"The policy server at {self._name}"
        self._api_key = wire.api_key()
        self._connection: ClientConnection | None = None
        self._has_replied = False
        self._turn = asyncio.Lock()
        self._pending: set[concurrent.futures.Future[Any]] = set()
        self._pending_lock = threading.Lock()
        self._closed = False
        # A loop of its own answers the server's pings between requests, and can give up in any phase of one.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="policy client", daemon=True)
        self._thread.start()
        try:
            self._announced = self._wait(self._connect(profile.deadlines if profile else Deadlines()))
            self.card = self._announced or Card(name=self._name)
            self.profile = profile or parse_settings(Profile, self.card.profile, f"{self._server}, profile")
        except BaseException:
            self.close()
            raise

    def infer(self, request: Message, options: Options) -> Message:
        if self._announced:  # A stock server hands every key to its model, which may choke on ours.
            request = request | {wire.EXTENSION_KEY: options.model_dump(exclude_defaults=True)}
        return self._wait(self._exchange(wire.pack(request), options.chunks))

    def check_link(self) -> None:
        connection = self._connection
        if connection and connection.state is not State.OPEN:
            raise PavError(f"{self._server} closed the connection", _START_IT_AGAIN, ErrorCode.POLICY_LOST)

    def abandon(self) -> None:
        with self._pending_lock:
            for future in self._pending:
                future.cancel()

    def close(self) -> None:
        with self._pending_lock:
            if self._closed:
                return
            self._closed = True
        self.abandon()
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        with self._pending_lock:
            if self._closed:
                work.close()
                raise RequestAbandoned
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
            self._pending.add(future)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise RequestAbandoned from None
        finally:
            future.cancel()  # After Ctrl-C it is still running.
            with self._pending_lock:
                self._pending.discard(future)

    async def _exchange(self, frame: bytes, chunks: int) -> Message:
        deadlines = self.profile.deadlines.model_copy(update={"reply": chunks * self.profile.deadlines.reply})
        async with self._turn:
            try:
                is_open = self._connection and self._connection.state is State.OPEN
                if not is_open and await self._connect(deadlines) != self._announced:
                    raise PavError(
                        f"{self._server} now serves another policy or profile than at the start",
                        "Serve the first one again, or restart PAV to use this one",
                    )
                deadline = "reply" if self._has_replied else "first_reply"
                reply = await self._within(deadlines, deadline, self._receive(after_sending=frame))
            except BaseException:
                self._drop()
                raise
            self._has_replied = True
            return reply

    async def _connect(self, deadlines: Deadlines) -> Card | None:
        """The server's card, or None for a stock server."""
        self._drop()
        metadata = await self._within(deadlines, "connect", self._handshake())
        if wire.EXTENSION_KEY not in metadata:
            return None
        try:
            return Card.model_validate(metadata[wire.EXTENSION_KEY])
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, (wire.EXTENSION_KEY, *fault["loc"])))
            raise PavError(
                f"{self._server} sent metadata that cannot be read: {self._printable(where)}: {fault['msg']}",
                "Correct that entry, or run the same release of PAV on both machines",
            ) from None

    async def _handshake(self) -> Message:
        self._connection = await _ConnectWithoutRedirects(
            self._address,
            additional_headers={"Authorization": f"Api-Key {self._api_key}"} if self._api_key else None,
            compression=None,
            max_size=wire.MAX_MESSAGE_BYTES,
            proxy=None,
            open_timeout=None,
            close_timeout=0.5,
            ping_interval=None,  # A stock server answers no ping while its model runs.
            logger=wire.LIBRARY_LOGGER,
        )
        return await self._receive()

    async def _receive(self, after_sending: bytes | None = None) -> Message:
        assert self._connection
        if after_sending:
            await self._connection.send(after_sending)
        frame = await self._connection.recv()
        if isinstance(frame, str):
            raise PavError(
                f"{self._server} failed: {self._printable(_fault_in(frame))}",
                "See its log, and check that the profile's keys are those that the policy expects",
            )
        return wire.unpack(frame)

    async def _within(self, deadlines: Deadlines, name: str, work: Coroutine[Any, Any, T]) -> T:
        """Do `work` by the deadline of that name, and put whatever goes wrong into one line."""
        seconds, code = getattr(deadlines, name), ErrorCode.POLICY_LOST
        try:
            return await asyncio.wait_for(work, seconds)
        except asyncio.TimeoutError:
            cause = f"did not answer within {seconds:g} s"
            remedy = f"Check the server and the network, or raise `deadlines.{name}` in the policy's profile"
        except ConnectionClosed as error:
            cause, remedy = "closed the connection", _START_IT_AGAIN
            if CloseCode.MESSAGE_TOO_BIG in [close.code for close in (error.sent, error.rcvd) if close]:
                cause = f"and PAV exchange messages of at most {wire.MAX_MESSAGE_BYTES // 2**20} MiB"
                remedy = "Send smaller pictures, and have the server return less beside the actions"
                code = ErrorCode.POLICY_FAILED
        except InvalidStatus as error:
            status = error.response.status_code
            cause = f"refused the connection with HTTP {status}"
            remedy = f"Set {wire.API_KEY_VARIABLE} to its API key" if status in (401, 403) else _START_IT
        except (OSError, WebSocketException, UnicodeError) as error:
            cause, remedy = f"cannot be reached: {self._printable(str(error))}", _START_IT
        except ValueError as error:
            cause, code = f"sent what is {self._printable(str(error))}", ErrorCode.POLICY_FAILED
            remedy = "Check that this is the address of a server on openpi's protocol"
        raise PavError(f"{self._server} {cause}", remedy, code)

    def _printable(self, text: str) -> str:
        """The server's words without the API key, control characters or excess length."""
        text = text.replace(self._api_key, "***") if self._api_key else text
        return "".join(filter(str.isprintable, text[:400]))

    def _drop(self) -> None:
        if self._connection:
            self._connection.transport.abort()
        self._connection, self._has_replied = None, False

    async def _hang_up(self) -> None:
        async with self._turn:
            if self._connection:
                await self._connection.close()


def _fault_in(text: str) -> str:
    """A traceback from the line that names its last error, on one line; any other text whole."""
    after_frames = re.split(
        r'^(?:Traceback|  File ").*\n(?:[ \t].*\n)*', text[-_TRACEBACK_TAIL:], flags=re.M
    )[-1]
    return " ".join((after_frames or text[-_TRACEBACK_TAIL:]).split())


def _host_and_port(address: str) -> str:
    """The address as it may be logged and recorded: a path or query could hold a token."""
    try:
        uri = parse_uri(address)
    except (InvalidURI, ValueError):
        raise PavError("The policy's address is no websocket address", "Write ws://HOST:PORT") from None
    if uri.username is not None:
        raise PavError(
            "The policy's address holds a password, which would be logged",
            f"Leave it out, and put the key into {wire.API_KEY_VARIABLE}",
        )
    return wire.address(uri.host, uri.port, secure=uri.secure)
