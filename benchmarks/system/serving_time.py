"""A query through `pav serve`'s server, with the context, against the policy's own time. Target: 1.05.

The model is a stand-in with the prefix of π0.5, 968 tokens by 2,048, and enough arithmetic to take as long
on one core as π0.5 takes on a GPU. The hooks, pooling, server, socket and client are the real ones, and the
server has a process of its own. Pooling runs on the processor here; with a real policy the GPU does it.
"""

import argparse
import asyncio
import multiprocessing
from collections.abc import Collection
from contextlib import closing
from multiprocessing.connection import Connection
from time import perf_counter, process_time

import numpy as np
import torch
from torch import Tensor, nn

from pav_core.policies.backend import Card
from pav_core.policies.registry import open_policy
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import Needs, Signal
from pav_core.serving.flow import FlowBackend
from pav_core.serving.server import PolicyServer
from pav_core.serving.tap import Tap

TOKENS, WIDTH, STEPS = 968, 2048, 10
CHUNK = (50, 32)
WARM_UP = 2


class StandIn(nn.Module):
    def __init__(self, inner: int) -> None:
        super().__init__()
        self.tokens = torch.randn(1, TOKENS, WIDTH)
        self.layers = nn.Sequential(nn.Linear(WIDTH, inner), nn.GELU(), nn.Linear(inner, WIDTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.expert = nn.Sequential(nn.Linear(CHUNK[1], WIDTH), nn.GELU(), nn.Linear(WIDTH, CHUNK[1]))

    def embed_prefix(self) -> tuple[Tensor, Tensor]:
        return self.tokens, torch.arange(TOKENS)[None] < 800

    def denoise_step(self, x_t: Tensor, timestep: Tensor) -> Tensor:
        return torch.as_tensor(self.expert(x_t) * timestep)

    @torch.no_grad()
    def sample(self, noise: Floats) -> Floats:
        self.norm(self.layers(self.embed_prefix()[0]))
        chunk = torch.tensor(noise[None])
        for step in range(STEPS):
            chunk = chunk - self.denoise_step(chunk, torch.tensor([1 - step / STEPS])) / STEPS
        return np.asarray(chunk[0, :, :8])


class StandInBackend(FlowBackend):
    noise_shape = CHUNK

    def __init__(self, inner: int) -> None:
        self._model = StandIn(inner)
        self._tap = Tap(self._model, self._model.norm, [])
        self._tap.state = torch.zeros(CHUNK[1])
        self.card = Card(name="stand-in", signals=("context",), context_dim=3 * WIDTH + CHUNK[1])

    def forward(self, request: Message, noise: Floats | None, signals: Collection[Signal]) -> Message:
        assert noise is not None
        return self._tap.run(lambda: self._model.sample(noise), False, signals)


def serve(inner: int, parent: Connection) -> None:
    """The parent sends "bare" to run the model alone, "time" for this process's clock, and "" to end."""
    torch.set_num_threads(1)
    bare, noise = StandIn(inner), np.zeros(CHUNK, np.float32)

    def obey() -> None:
        while order := parent.recv():
            if order == "bare":
                bare.sample(noise)
            parent.send(process_time())

    async def run() -> None:
        async with PolicyServer(StandInBackend(inner)).listening("127.0.0.1", 0) as port:
            parent.send(port)
            await asyncio.to_thread(obey)

    asyncio.run(run())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=40)
    parser.add_argument("--inner", type=int, default=1024, help="the stand-in's time grows with this")
    arguments = parser.parse_args()
    pictures = np.random.default_rng(0).integers(256, size=(len(CAMERAS), 224, 224, 3), dtype=np.uint8)
    seen = Observation(dict(zip(CAMERAS, pictures, strict=True)), np.zeros(8), "fold the towel")
    context = multiprocessing.get_context("spawn")
    child, theirs = context.Pipe()
    context.Process(target=serve, args=(arguments.inner, theirs), daemon=True).start()
    theirs.close()

    def clocks_after(order: str) -> tuple[float, float]:
        child.send(order)
        return child.recv() + process_time(), perf_counter()

    with closing(open_policy(f"ws://127.0.0.1:{child.recv()}")) as policy:
        marks = [clocks_after("time")]
        for _ in range(WARM_UP + arguments.queries):
            marks.append(clocks_after("bare"))
            policy.propose(seen, needs=Needs(policy.info.signals))
            marks.append(clocks_after("time"))
    child.send("")
    spans = 1000 * np.diff(marks, axis=0).reshape(-1, 2, 2)[WARM_UP:]
    for clock, (own, served) in zip(("Processor time of both ends", "Wall time"), spans.T, strict=True):
        low, ratio, high = np.percentile(served / own, [25, 50, 75])
        print(
            f"{clock}: {np.median(own):.1f} ms alone, {np.median(served):.1f} ms served. "
            f"Median ratio {ratio:.3f}, quartiles {low:.3f} and {high:.3f}."
        )


if __name__ == "__main__":
    main()
