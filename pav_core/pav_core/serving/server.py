"""The server of openpi's websocket protocol."""

import asyncio
import hmac
import ipaddress
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from time import perf_counter

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from pav_core.policies import wire
from pav_core.policies.backend import Backend, Options
from pav_core.policies.profile import Profile
from pav_core.records.errors import PavError
from pav_core.records.settings import parse_settings

logger = logging.getLogger(__name__)


def check_exposure(host: str, *, no_key: bool = False) -> None:
    """Refuse to serve other machines without a key, unless `no_key` says that this is meant."""
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host.lower() == "localhost"
    if not (is_loopback or wire.api_key() or no_key):
        raise PavError(
            f"On {host!r}, anybody who reaches this machine could use the policy",
            f"Set {wire.API_KEY_VARIABLE} to the same secret here and for each client, or pass --no-key",
        )


class PolicyServer:
    def __init__(self, backend: Backend, profile: Profile | None = None) -> None:
        """`profile` is announced to clients, which use it unless they name their own."""
        self._backend = backend
        announced = profile.model_dump(exclude_defaults=True) if profile else {}
        if profile and profile.stated_rate:
            announced["action_rate"] = profile.stated_rate
        self._metadata = wire.pack({wire.EXTENSION_KEY: backend.card.model_dump() | {"profile": announced}})
        self._api_key = wire.api_key()
        # One request at a time, off the event loop, so that health checks and pings are still answered.
        self._model_thread = ThreadPoolExecutor(1, "model")

    @asynccontextmanager
    async def listening(self, host: str, port: int, *, no_key: bool = False) -> AsyncIterator[int]:
        """Serve while the block runs. Gives the port, which is a free one if `port` is 0."""
        check_exposure(host, no_key=no_key)
        try:
            server = await serve(
                self._converse,
                host,
                port,
                origins=[None],  # Keeps web pages in a browser on this machine out.
                process_request=self._screen,
                compression=None,
                max_size=wire.MAX_MESSAGE_BYTES,
                max_queue=1,
                ping_timeout=None,  # A model that compiles can hold the interpreter for minutes.
                close_timeout=1,
                logger=wire.LIBRARY_LOGGER,
            )
        except (OSError, UnicodeError) as error:
            raise PavError(
                f"Cannot listen on {host}, port {port}: {error}", "Choose another --port or --host"
            ) from None
        async with server:
            yield next(iter(server.sockets)).getsockname()[1]
        self._model_thread.shutdown()

    def _screen(self, connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if self._api_key and not hmac.compare_digest(given, f"Api-Key {self._api_key}".encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "Wrong or missing API key\n")
        return None

    async def _converse(self, connection: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            await connection.send(self._metadata)
            async for frame in connection:
                reply = await asyncio.wrap_future(self._model_thread.submit(self._answer, frame))
                await connection.send(reply)
                if isinstance(reply, str):
                    await connection.close(CloseCode.INTERNAL_ERROR, "The previous frame names the fault")
                    return

    def _answer(self, frame: bytes | str) -> bytes | str:
        """The packed reply, or one line of text, which the protocol takes for an error."""
        try:
            request = wire.unpack(frame)
            options = parse_settings(
                Options, request.pop(wire.EXTENSION_KEY, {}), "The request's `pav` entry"
            )
            started = perf_counter()
            reply = self._backend.infer(request, options)
            return wire.pack(reply | {"server_timing": {"infer_ms": 1000 * (perf_counter() - started)}})
        except Exception as error:  # A bad request must not end the service of others.
            fault = str(error) if isinstance(error, PavError) else f"{type(error).__name__}: {error}"
            fault = " ".join(fault[:1000].split())
            logger.error("A request failed: %s", fault, exc_info=logger.isEnabledFor(logging.DEBUG))
            return fault
