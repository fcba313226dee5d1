"""The network as one CUDA graph, with the copies to and from the GPU, so that a decision is one launch.

This file has never run on a GPU.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pav_core.records.arrays import Floats
from pav_core.records.devices import find_device
from pav_core.verifier.paper.network import Verifier


class CudaPass:
    """As `scorer.ForwardPass`. A graph is captured for each chunk length, on first use."""

    def __init__(self, network: Verifier, device: str) -> None:
        self._device = find_device(device)
        self._network = copy.deepcopy(network).to(self._device, torch.float32).requires_grad_(False)
        self._graphs: dict[int, _Graph] = {}

    def __call__(self, context: Floats, chunk: Floats, state: Floats, task: int) -> Floats:
        inputs = context, chunk, state, np.array(task)
        if len(chunk) not in self._graphs:
            examples = tuple(torch.tensor(values, device=self._device) for values in inputs)
            self._graphs[len(chunk)] = _Graph(self._network, examples)
        return self._graphs[len(chunk)](inputs)


class _Graph:
    """`forward`, for inputs with the shapes and types of `examples`, on their device."""

    def __init__(self, forward: Callable[..., torch.Tensor], examples: tuple[torch.Tensor, ...]) -> None:
        self._forward = forward  # The graph points into its weights.
        self._staged = [example.cpu().pin_memory() for example in examples]
        self._stream = stream = torch.cuda.Stream(examples[0].device)
        self._graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream(examples[0].device))
        with torch.cuda.stream(stream):
            # This also lets cuBLAS set itself up outside the capture.
            self._result = forward(*examples).cpu().pin_memory()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                on_device = [host.to(stream.device, non_blocking=True) for host in self._staged]
                self._result.copy_(forward(*on_device), non_blocking=True)

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> Floats:
        for host, values in zip(self._staged, inputs, strict=True):
            host.numpy()[...] = values
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return self._result.numpy().copy()
