"""Observations, and a real policy server on a thread, for the tests of policies."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import numpy as np

from pav_core.policies.backend import Backend
from pav_core.policies.profile import Profile
from pav_core.records.observation import CAMERAS, Observation
from pav_core.serving.server import PolicyServer

PATIENCE = 30
HOME = np.pi / 4 * np.array([0, -1, 0, -3, 0, 2, 1])
"""The Franka's. The frameworks' environments lack what reads its description."""


def observation(seed: int = 0, gripper: float = 0.25, instruction: str = "place the cube") -> Observation:
    rng = np.random.default_rng(seed)
    images = {camera: rng.integers(256, size=(224, 224, 3), dtype=np.uint8) for camera in CAMERAS}
    return Observation(images, np.append(HOME, gripper), instruction)


@contextmanager
def serving(backend: Backend, profile: Profile | None = None, port: int = 0) -> Iterator[str]:
    """Gives the server's address."""
    listening: Future[int] = Future()
    stop = threading.Event()

    async def run() -> None:
        async with PolicyServer(backend, profile).listening("127.0.0.1", port) as taken:
            listening.set_result(taken)
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
    thread.start()
    try:
        yield f"ws://127.0.0.1:{listening.result(PATIENCE)}"
    finally:
        stop.set()
        thread.join(PATIENCE)


def pooled_by_hand(
    hidden: np.ndarray, mask: np.ndarray, state: np.ndarray, padded_to: int = 32
) -> np.ndarray:
    """Appendix A.1 for one observation, with none of `pool_prefix`'s code."""
    tokens = np.array([token for token, is_real in zip(hidden, mask, strict=True) if is_real], dtype=float)
    return np.concatenate(
        [tokens.mean(0), tokens.max(0), tokens[-1], state, np.zeros(padded_to - len(state))]
    )
