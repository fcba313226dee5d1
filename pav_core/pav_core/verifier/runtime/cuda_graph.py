"""A torch module as one CUDA graph. It holds the copies to and from the GPU too, so a call is one launch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray


class CudaProgram:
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

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        for host, values in zip(self._staged, inputs, strict=True):
            host.numpy()[...] = values
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return [self._result.numpy().copy()]
