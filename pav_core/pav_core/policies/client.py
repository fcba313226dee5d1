"""The client of openpi's websocket protocol, with a deadline on every wait.

The protocol has no request identifiers. Whatever goes wrong therefore ends the connection, so that a late
reply can never be taken for the answer to a newer observation, and the next request opens a new one.

A wait is ended, at its deadline or on `abandon`, by shutting the socket down from another thread.
"""

import re
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic

from pydantic import ValidationError
from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import State
from websockets.sync.client import ClientConnection, connect
from websockets.uri import parse_uri

from pav_core.policies import wire
from pav_core.policies.backend import Backend, Card, Options
from pav_core.policies.profile import Deadlines, Profile
from pav_core.policies.watchdog import Watchdog
from pav_core.policies.wire import Message
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.settings import parse_settings

_START_IT = "Start `pav serve` or openpi's server there, and check the address"
_START_IT_AGAIN = "See its log and start it again"
_TRACEBACK_TAIL = 100_000
"""Characters."""


class RequestAbandoned(PavError):
    def __init__(self) -> None:
        super().__init__("The request to the policy server was abandoned", "Start a new episode")


class RemoteBackend(Backend):
    def __init__(self, address: str, profile: Profile | None = None) -> None:
        """Connect now. Without a `profile`, the server's own applies, or else the default one."""
        self._address = address
        self._name = _host_and_port(address)
        self._server = f"The policy server at {self._name}"
        self._api_key = wire.api_key()
        self._connection: ClientConnection | None = None
        self._socket: socket.socket | None = None
        self._opened = ExitStack()
        self._has_replied = False
        self._turn = threading.Lock()
        """Held for a whole request."""
        self._guard = threading.RLock()
        """Held for a moment, around `_socket` and the three below."""
        self._abandonments = 0
        self._running: int | None = None
        """While a request runs: `_abandonments` when it was made."""
        self._closed = False
        self._watchdog = Watchdog(self._cut)
        try:
            with self._request():
                self._announced = self._connect(profile.deadlines if profile else Deadlines())
            self.card = self._announced or Card(name=self._name)
            self.profile = profile or parse_settings(Profile, self.card.profile, f"{self._server}, profile")
        except BaseException:
            self.close()
            raise

    def infer(self, request: Message, options: Options) -> Message:
        if self._announced:  # A stock server hands every key to its model, which may choke on ours.
            request = request | {wire.EXTENSION_KEY: options.model_dump(exclude_defaults=True)}
        frame, deadlines = wire.pack(request), self.profile.deadlines
        with self._request():
            is_open = self._connection and self._connection.state is State.OPEN
            if not is_open and self._connect(deadlines) != self._announced:
                raise PavError(
                    f"{self._server} now serves another policy or profile than at the start",
                    "Serve the first one again, or restart PAV to use this one",
                )
            name = "reply" if self._has_replied else "first_reply"
            with self._within(name, getattr(deadlines, name) * (options.chunks if self._has_replied else 1)):
                reply = self._receive(after_sending=frame)
            self._has_replied = True
        return reply

    def check_link(self) -> None:
        connection = self._connection
        if connection and connection.state is not State.OPEN:
            raise PavError(f"{self._server} closed the connection", _START_IT_AGAIN, ErrorCode.POLICY_LOST)

    def abandon(self) -> None:
        with self._guard:
            self._abandonments += 1
            if self._running is not None:
                self._cut()

    def close(self) -> None:
        with self._guard:
            self._closed = True
            self.abandon()
        with self._turn:
            self._release()

    @contextmanager
    def _request(self) -> Iterator[None]:
        """One at a time. A fault in it, or its abandonment, ends the connection."""
        made_at = self._abandonments
        with self._turn:
            try:
                with self._guard:
                    self._running = made_at
                    self._check_wanted()
                try:
                    yield
                finally:
                    with self._guard:
                        self._check_wanted()
                        self._running = None
            except BaseException:
                self._running = None
                self._cut()
                self._release()
                raise

    def _check_wanted(self) -> None:
        if self._closed or self._running != self._abandonments:
            raise RequestAbandoned from None

    def _connect(self, deadlines: Deadlines) -> Card | None:
        """The server's card, or None for a stock server."""
        self._release()
        with self._within("connect", deadlines.connect):
            metadata = self._handshake(deadlines.connect)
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

    def _handshake(self, seconds: float) -> Message:
        uri, deadline = parse_uri(self._address), monotonic() + seconds
        # On a socket of ours, the library follows no redirect: the pictures and the key go nowhere else.
        plain = self._opened.enter_context(socket.create_connection((uri.host, uri.port), seconds))
        plain.settimeout(None)
        with self._guard:
            self._socket = self._opened.enter_context(plain.dup())  # TLS takes the original over.
            self._check_wanted()
        if monotonic() > deadline:
            raise TimeoutError
        opening = connect(
            self._address,
            sock=plain,
            additional_headers={"Authorization": f"Api-Key {self._api_key}"} if self._api_key else None,
            compression=None,
            max_size=wire.MAX_MESSAGE_BYTES,
            proxy=None,
            open_timeout=None,
            close_timeout=0.5,
            ping_interval=None,  # A stock server answers no ping while its model runs.
            logger=wire.LIBRARY_LOGGER,
        )
        self._connection = self._opened.enter_context(opening)
        return self._receive()

    def _receive(self, after_sending: bytes | None = None) -> Message:
        assert self._connection
        if after_sending:
            self._connection.send(after_sending)
        frame = self._connection.recv()
        if isinstance(frame, str):
            raise PavError(
                f"{self._server} failed: {self._printable(_fault_in(frame))}",
                "See its log, and check that the profile's keys are those that the policy expects",
            )
        return wire.unpack(frame)

    @contextmanager
    def _within(self, name: str, seconds: float) -> Iterator[None]:
        """Hold the block to the deadline of that name, and put whatever goes wrong into one line."""
        code = ErrorCode.POLICY_LOST
        self._watchdog.set(seconds)
        try:
            try:
                yield
            except ValueError as error:  # A redirect that was not followed comes as one.
                raise error.__cause__ if isinstance(error.__cause__, InvalidStatus) else error from None
            finally:
                if self._watchdog.clear():
                    raise TimeoutError
            return
        except TimeoutError:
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

    def _cut(self) -> None:
        """From any thread: end every wait on the connection."""
        with self._guard, suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def _release(self) -> None:
        with self._guard:
            self._connection, self._socket, self._has_replied = None, None, False
        self._opened.close()
        self._watchdog.rest()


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
