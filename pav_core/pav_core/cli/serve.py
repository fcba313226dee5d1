"""`pav serve`: a policy behind openpi's websocket protocol."""

import argparse
import asyncio
import logging
import signal

from pav_core.policies import wire
from pav_core.policies.profile import SHIPPED_PROFILES, load_profile
from pav_core.policies.registry import open_backend
from pav_core.serving.server import PolicyServer, check_exposure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        default="builtin",
        help="builtin (the default), python:FILE:NAME, lerobot:PATH or openpi:CONFIG:PATH",
    )
    parser.add_argument("--port", type=_port, default=8000, help="default 8000; 0 takes a free one")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help=f"the address to listen on; 0.0.0.0 lets other machines in, and needs {wire.API_KEY_VARIABLE}",
    )
    parser.add_argument(
        "--no-key",
        action="store_true",
        help="serve other machines although no key is set, on a closed network",
    )
    parser.add_argument(
        "--profile",
        help=f"the profile for clients that name none: a YAML file or one of {', '.join(SHIPPED_PROFILES)}",
    )
    parser.add_argument("--verbose", action="store_true", help="log the traceback of each failed request")
    parser.epilog = (
        "The first line of output gives the address. GET /healthz answers 200 once the model is loaded. "
        "Requests are answered one at a time; a failed one gets a line of text and ends only its own "
        f"connection. With {wire.API_KEY_VARIABLE} set, clients must send `Authorization: Api-Key KEY`."
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.verbose:
        logging.getLogger("pav_core").setLevel(logging.DEBUG)
    check_exposure(arguments.host, no_key=arguments.no_key)  # Before the model takes minutes to load.
    profile = load_profile(arguments.profile) if arguments.profile else None
    backend = open_backend(arguments.policy, profile)
    asyncio.run(_serve(PolicyServer(backend, profile), backend.card.name, arguments))


async def _serve(server: PolicyServer, name: str, arguments: argparse.Namespace) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with server.listening(arguments.host, arguments.port, no_key=arguments.no_key) as port:
        print(f"Serving {name} at {wire.address(arguments.host, port)}", flush=True)
        await stop.wait()


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 65535")
    return int(text)
