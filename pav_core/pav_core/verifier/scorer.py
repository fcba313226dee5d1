"""The fast path: one decision at a time, NumPy in and out."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from pav_core.records.arrays import Floats
from pav_core.runtime.devices import find_device
from pav_core.runtime.onnx_program import OnnxProgram
from pav_core.verifier.network import Network

_Program = Callable[[Sequence[Floats]], Floats]
_INPUTS = ("context", "chunk", "state")


class Scorer:
    """A snapshot of `verifier`, run by ONNX Runtime on one thread or as a CUDA graph.

    The network's own forward pass is compiled, once for each chunk length: by `prepare`, or else on first
    use. Call a scorer from one thread at a time.
    """

    def __init__(self, verifier: Network, *, device: str = "cpu") -> None:
        self._device = find_device(device)
        self._network = copy.deepcopy(verifier).to(self._device, torch.float32).eval().requires_grad_(False)
        self._needs_state = any(predictor.offsets for predictor in verifier.predictors)
        self._programs: dict[int, _Program] = {}

    def __call__(self, context: ArrayLike, chunk: ArrayLike, state: ArrayLike | None = None) -> Floats:
        """The output for each whole block, (K,), from `context`, (C,), and `chunk`, (H, A).

        `state`, (A,), is needed only by a verifier that reads actions as offsets from the current joints.
        """
        if self._needs_state and state is None:
            raise ValueError("this verifier reads actions as offsets, so it needs the state")
        given = (context, chunk, state) if self._needs_state else (context, chunk)
        inputs = [np.ascontiguousarray(values, dtype=np.float32) for values in given]
        length = max(1, len(inputs[1]))
        for name, values, shape in zip(_INPUTS, inputs, self._shapes(length), strict=False):
            if values.shape != shape:
                raise ValueError(f"the {name} has shape {values.shape}, but the verifier takes {shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"the {name} holds a value that is not finite")
        self.prepare(length)
        return self._programs[length](inputs)

    def prepare(self, chunk_length: int) -> None:
        """Compile for chunks of this length now, so that no decision waits for it."""
        if chunk_length not in self._programs:
            examples = tuple(torch.zeros(shape, device=self._device) for shape in self._shapes(chunk_length))
            compile_program = _cuda_graph if self._device.type == "cuda" else _onnx_session
            self._programs[chunk_length] = compile_program(self._network, examples)

    def _shapes(self, chunk_length: int) -> list[tuple[int, ...]]:
        actions = self._network.action_dim
        shapes = [(self._network.context_dim,), (chunk_length, actions), (actions,)]
        return shapes if self._needs_state else shapes[:2]


def _onnx_session(network: Network, examples: tuple[torch.Tensor, ...]) -> _Program:
    program = OnnxProgram(network, examples)
    return lambda inputs: program(inputs)[0]


def _cuda_graph(network: Network, examples: tuple[torch.Tensor, ...]) -> _Program:
    """One graph holds the copies to and from the GPU too, so that a decision is a single launch."""
    staged = [example.cpu().pin_memory() for example in examples]
    stream = torch.cuda.Stream(examples[0].device)
    stream.wait_stream(torch.cuda.current_stream(examples[0].device))
    with torch.cuda.stream(stream):
        result = network(*examples).cpu().pin_memory()  # Also lets cuBLAS set itself up outside the capture.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            on_device = [host.to(stream.device, non_blocking=True) for host in staged]
            result.copy_(network(*on_device), non_blocking=True)

    def run(inputs: Sequence[Floats]) -> Floats:
        for host, values in zip(staged, inputs, strict=True):
            host.numpy()[...] = values
        with torch.cuda.stream(stream):
            graph.replay()
        stream.synchronize()
        return result.numpy().copy()

    return run
