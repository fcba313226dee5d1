"""The fast path: one decision at a time, NumPy in and out."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.arrays import Floats
from pav_core.verifier.blueprint import StoredNetwork
from pav_core.verifier.runtime.graph import weights_of

if TYPE_CHECKING:
    from pav_core.verifier.network import Network

_Program = Callable[[Sequence[NDArray[Any]]], list[Floats]]
_INPUTS = ("context", "chunk", "state")


class Scorer:
    """A snapshot of `verifier`, run by ONNX Runtime on one thread or as a CUDA graph.

    It is compiled once for each chunk length: by `prepare`, or else on first use. Call a scorer from one
    thread at a time. A stored network runs on the CPU, without torch.
    """

    def __init__(self, verifier: "Network | StoredNetwork", *, device: str = "cpu") -> None:
        if device == "cpu" and not isinstance(verifier, StoredNetwork) and verifier.blueprint:
            verifier = StoredNetwork(verifier.blueprint, weights_of(verifier))
        self._compile: Callable[[int], _Program]
        if isinstance(verifier, StoredNetwork):
            if device != "cpu":
                raise ValueError(f"a stored network runs on the CPU, not on {device}")
            blueprint = verifier.blueprint
            self._context_dim, self._action_dim = blueprint.context_dim, blueprint.action_dim
            self._needs_state, self._tasks = blueprint.offsets, blueprint.tasks
            self._compile = partial(blueprint.compile, verifier.weights)
        else:
            self._context_dim, self._action_dim = verifier.context_dim, verifier.action_dim
            self._needs_state = any(predictor.offsets for predictor in verifier.predictors)
            self._tasks = max((predictor.tasks for predictor in verifier.predictors), default=0)
            self._compile = self._torch_compiler(verifier, device)
        self._programs: dict[int, _Program] = {}

    def __call__(
        self, context: ArrayLike, chunk: ArrayLike, state: ArrayLike | None = None, task: int | None = None
    ) -> Floats:
        """The output for each whole block, (K,), from `context`, (C,), and `chunk`, (H, A).

        `state`, (A,), is needed only by a verifier that reads actions as offsets from the current joints,
        and `task`, the row of its task embedding, only by one that has such an embedding.
        """
        if self._needs_state and state is None:
            raise ValueError("this verifier reads actions as offsets, so it needs the state")
        if self._tasks and task not in range(self._tasks):
            raise ValueError(f"this verifier needs the row of one of its {self._tasks} tasks, not {task}")
        given = context, chunk, state if self._needs_state else np.zeros(self._action_dim)
        inputs = [np.ascontiguousarray(values, dtype=np.float32) for values in given]
        length = max(1, len(inputs[1]))
        for name, values, shape in zip(_INPUTS, inputs, self._shapes(length), strict=True):
            if values.shape != shape:
                raise ValueError(f"the {name} has shape {values.shape}, but the verifier takes {shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"the {name} holds a value that is not finite")
        self.prepare(length)
        return self._programs[length]([*inputs, np.array(task or 0, np.int64)])[0]

    def prepare(self, chunk_length: int) -> None:
        """Compile for chunks of this length now, so that no decision waits for it."""
        if chunk_length not in self._programs:
            self._programs[chunk_length] = self._compile(chunk_length)

    def _shapes(self, chunk_length: int) -> list[tuple[int, ...]]:
        return [(self._context_dim,), (chunk_length, self._action_dim), (self._action_dim,)]

    def _torch_compiler(self, network: "Network", device: str) -> Callable[[int], _Program]:
        """For a GPU, and for a network of the user's own: the forward pass itself is compiled."""
        import torch

        from pav_core.records.devices import find_device
        from pav_core.verifier.runtime.cuda_graph import CudaProgram
        from pav_core.verifier.runtime.onnx_program import OnnxProgram

        place = find_device(device)
        network = copy.deepcopy(network).to(place, torch.float32).eval().requires_grad_(False)
        used = 4 if self._tasks else 3 if self._needs_state else 2

        def compile_network(chunk_length: int) -> _Program:
            examples = [torch.zeros(shape, device=place) for shape in self._shapes(chunk_length)]
            examples.append(torch.tensor(0, device=place))
            kind = CudaProgram if place.type == "cuda" else OnnxProgram
            program = kind(network, tuple(examples[:used]))
            return lambda inputs: program(inputs[:used])

        return compile_network
