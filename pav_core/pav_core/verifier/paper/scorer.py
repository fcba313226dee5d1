"""The forward pass that is deployed: one decision at a time, in NumPy, without torch."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr

from pav_core.records.arrays import Floats
from pav_core.verifier.paper.architecture import HIDDEN_DIM, Architecture, Weights

if TYPE_CHECKING:
    from pav_core.verifier.paper.network import Verifier

_NORM_EPSILON = 1e-5
_LARGEST_INPUT = 1e12
"""Of an input's length. Below it, nothing overflows."""
_CACHE_LINE = 64
_HALVES = np.full(2 * HIDDEN_DIM, 0.5, np.float32)
"""NumPy takes twice as long with a plain number."""


def gelu(values: Floats) -> Floats:
    result: Floats = values * ndtr(values)
    return result


def transposed(matrix: Floats) -> Floats:
    """A copy of one of torch's (outputs, inputs) as (inputs, outputs), starting at a cache line.

    BLAS multiplies by that up to twice as fast.
    """
    spare = np.empty(matrix.size + _CACHE_LINE, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    copy = spare[start : start + matrix.size].reshape(matrix.shape[::-1])
    copy[...] = matrix.T
    return copy


class Head:
    """LayerNorm, Linear, GELU, Linear. The norm's gain and bias are folded into the first Linear.

    At these sizes NumPy spends more time between its operations than in them, so there are few of them.
    """

    def __init__(self, weights: Weights, module: str) -> None:
        first = weights[f"{module}.1.weight"]
        self._first = transposed(first * weights[f"{module}.0.weight"])
        self._first_bias = first @ weights[f"{module}.0.bias"] + weights[f"{module}.1.bias"]
        self._second = transposed(weights[f"{module}.3.weight"])
        self._second_bias = weights[f"{module}.3.bias"]
        self._averaging = np.full(first.shape[1], 1 / first.shape[1], np.float32)
        """A product with it is a mean, several times as fast as `mean`."""

    def vector(self, values: Floats) -> Floats:
        """(inputs,) to (outputs,)."""
        centred = values - values.dot(self._averaging)
        centred *= (float(centred.dot(centred)) / len(centred) + _NORM_EPSILON) ** -0.5
        return self._layers(centred)

    def rows(self, values: Floats) -> Floats:
        """(K, inputs) to (K, outputs)."""
        centred = values - values.dot(self._averaging)[:, None]
        centred /= np.sqrt((centred * centred).dot(self._averaging) + _NORM_EPSILON)[:, None]
        return self._layers(centred)

    def _layers(self, normalised: Floats) -> Floats:
        hidden = gelu(normalised.dot(self._first) + self._first_bias)
        outputs: Floats = hidden.dot(self._second) + self._second_bias
        return outputs


class ForwardPass:
    """The arithmetic of `network.Verifier`, for one query."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self.architecture = architecture
        self._weights = own = {name.removeprefix("predictor."): values for name, values in weights.items()}
        self._projector = Head(own, "projector")
        self._action_encoder = Head(own, "action_encoder")
        self._update = Head(own, "update")
        self._verify = self.verifier_head(weights)
        # sigmoid(x) = (1 + tanh(x / 2)) / 2, and tanh is six times as fast. The weights hold the inner half.
        halving = np.repeat(np.array([0.5, 0.5, 1], np.float32), HIDDEN_DIM)
        inputs = np.hsplit(halving[:, None] * own["transition.weight_ih"], 2)
        self._from_latent, self._from_action = map(transposed, inputs)
        self._from_hidden = transposed(halving[:, None] * own["transition.weight_hh"])
        self._input_bias = halving * own["transition.bias_ih"]
        self._hidden_bias = halving * own["transition.bias_hh"]

    def verifier_head(self, weights: Weights) -> Callable[[Floats, Floats], Floats]:
        """From the present latent, (128,), and the predictions, (K, 128), to logits, (K, 1)."""
        head = Head(weights, "local_verifier")
        return lambda _, predicted: head.rows(predicted)

    def __call__(self, context: Floats, chunk: Floats, state: Floats, task: int) -> Floats:
        sizes = self.architecture
        latent = _unit(self._projector.vector(self._standardised(context, "context_scale")))
        # Leftover actions form no block, and a chunk shorter than one holds its last action.
        blocks = max(1, len(chunk) // sizes.stride)
        actions = chunk.take(np.arange(blocks * sizes.stride), axis=0, mode="clip")
        if sizes.offsets:
            actions[:, :-1] -= state[:-1]
        actions = self._standardised(actions, "action_scale").reshape(blocks, -1)
        embeddings = gelu(self._action_encoder.rows(actions))
        if sizes.tasks:
            embeddings += self._weights["task_embedding"][task]
        q: Floats = expit(self._verify(latent, self._advance(latent, embeddings))[:, 0])
        return q

    def _advance(self, latent: Floats, embeddings: Floats) -> Floats:
        """(128,) and (K, 128) to the prediction after each block, (K, 128). The GRU is torch's."""
        hidden, outputs = np.zeros(HIDDEN_DIM, np.float32), list[Floats]()
        # The actions' share of the gates depends on no prediction, so all blocks go at once.
        for given in embeddings.dot(self._from_action) + self._input_bias:
            given += latent.dot(self._from_latent)
            carried = hidden.dot(self._from_hidden) + self._hidden_bias if outputs else self._hidden_bias
            gates = np.tanh(given[:-HIDDEN_DIM] + carried[:-HIDDEN_DIM]) * _HALVES + _HALVES
            reset, keep = gates[:HIDDEN_DIM], gates[HIDDEN_DIM:]
            new = np.tanh(given[-HIDDEN_DIM:] + reset * carried[-HIDDEN_DIM:])
            hidden = new + keep * (hidden - new)
            change = self._update.vector(hidden)
            if not self.architecture.direct:
                latent = _unit(latent + change)
            outputs.append(change if self.architecture.direct else latent)
        return np.array(outputs)

    def _standardised(self, values: Floats, module: str) -> Floats:
        return (values - self._weights[f"{module}.mean"]) / self._weights[f"{module}.deviation"]


class Scorer:
    """A snapshot of `verifier` that checks its inputs. Call it from one thread at a time.

    On the CPU it runs in NumPy. With `device="cuda"` it runs as a CUDA graph, which has never been tried.
    """

    def __init__(self, verifier: "Verifier | ForwardPass", *, device: str = "cpu") -> None:
        self._sizes = verifier.architecture
        self._no_state = np.zeros(self._sizes.action_dim, np.float32)
        self._forward: Callable[[Floats, Floats, Floats, int], Floats]
        if isinstance(verifier, ForwardPass):
            if device != "cpu":
                raise ValueError(f"a NumPy pass runs on the CPU, not on {device}")
            self._forward = verifier
        elif device == "cpu":
            self._forward = ForwardPass(verifier.architecture, verifier.weights())
        else:
            from pav_core.verifier.paper.cuda_graph import CudaPass

            self._forward = CudaPass(verifier, device)

    def __call__(
        self, context: ArrayLike, chunk: ArrayLike, state: ArrayLike | None = None, task: int | None = None
    ) -> Floats:
        """q for each whole block, (K,), from `context`, (C,), and `chunk`, (H, A).

        Only a verifier that reads actions as offsets needs `state`, (A,), and only one with a task embedding
        needs the `task`'s row in it.
        """
        sizes = self._sizes
        if sizes.offsets and state is None:
            raise ValueError("this verifier reads actions as offsets, so it needs the state")
        if sizes.tasks and task not in range(sizes.tasks):
            raise ValueError(f"this verifier needs the row of one of its {sizes.tasks} tasks, not {task}")
        actions = np.asarray(chunk, np.float32)
        length = len(actions) if actions.ndim else 0
        return self._forward(
            _checked("context", context, (sizes.context_dim,)),
            _checked("chunk", actions, (length or 1, sizes.action_dim)),
            _checked("state", state, (sizes.action_dim,)) if sizes.offsets else self._no_state,
            task or 0,
        )

    def prepare(self, chunk_length: int) -> None:
        """Make one decision on a chunk of this length, so that the first real one is as quick as the rest."""
        sizes = self._sizes
        self(
            np.zeros(sizes.context_dim),
            np.zeros((chunk_length, sizes.action_dim)),
            np.zeros(sizes.action_dim),
            0,
        )


def _checked(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> Floats:
    values = np.asarray(given, np.float32)
    if values.shape != shape:
        raise ValueError(f"the {name} has shape {values.shape}, but the verifier takes {shape}")
    if not np.vdot(values, values) < _LARGEST_INPUT**2:
        raise ValueError(f"the {name} holds a value that is not finite, or too large")
    return values


def _unit(vector: Floats) -> Floats:
    return vector / max(math.sqrt(vector.dot(vector)), 1e-12)
