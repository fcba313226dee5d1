"""The networks of the `paper` and `value` recipes without torch: their weights' shapes, and their graph.

The arithmetic is that of `Predictor` and the two networks, in the same order.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pav_core.verifier.runtime.graph import Graph, Program, Value, Weights

LATENT_DIM = 128
HIDDEN_DIM = 192
PROJECTOR_DIM = 256
VALUE_HEAD_DIM = 96
MIDDLE_BLOCK = 4
"""The value recipe counts a block's age from this one."""

_Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Blueprint:
    heads: Literal["paper", "value"]
    context_dim: int
    action_dim: int
    stride: int
    offsets: bool = False
    direct: bool = False
    tasks: int = 0
    """Rows of the task embedding; 0 without one."""

    def shapes(self) -> _Shapes:
        """As the network's `state_dict` has them."""
        context, action, gates = self.context_dim, self.action_dim, 3 * HIDDEN_DIM
        predictor: _Shapes = {
            "context_scale.mean": (context,),
            "context_scale.deviation": (context,),
            "action_scale.mean": (action,),
            "action_scale.deviation": (action,),
            **_head_shapes("projector", context, PROJECTOR_DIM, LATENT_DIM),
            **_head_shapes("action_encoder", self.stride * action, LATENT_DIM, LATENT_DIM),
            "transition.weight_ih": (gates, 2 * LATENT_DIM),
            "transition.weight_hh": (gates, HIDDEN_DIM),
            "transition.bias_ih": (gates,),
            "transition.bias_hh": (gates,),
            **_head_shapes("update", HIDDEN_DIM, HIDDEN_DIM, LATENT_DIM),
            **({"task_embedding": (self.tasks, LATENT_DIM)} if self.tasks else {}),
        }
        shapes = {f"predictor.{name}": shape for name, shape in predictor.items()}
        if self.heads == "paper":
            shapes |= _head_shapes("local_verifier", LATENT_DIM, HIDDEN_DIM, 1)
            return shapes | _head_shapes("completion_head", LATENT_DIM, LATENT_DIM, 1)
        shapes |= _head_shapes("scene_head", LATENT_DIM, VALUE_HEAD_DIM, 1)
        shapes |= _linear_shapes("prefix_head.0", 2 * LATENT_DIM + 1, VALUE_HEAD_DIM)
        return shapes | _head_shapes("prefix_head.2", VALUE_HEAD_DIM, VALUE_HEAD_DIM, 1)

    def compile(self, weights: Weights, chunk_length: int) -> Program:
        """The context, (C,), the chunk, (H, A), the state, (A,), and the task's row, () -> outputs, (K,)."""
        graph = Graph(weights)
        context, chunk = graph.input(self.context_dim), graph.input(chunk_length, self.action_dim)
        state, task = graph.input(self.action_dim), graph.input(dtype=np.int64)
        blocks = max(1, chunk_length // self.stride)
        standardised = _standardised(context.reshape(1, -1), "predictor.context_scale")
        latent = _unit(_head(standardised, "predictor.projector"))
        if self.offsets:
            chunk -= state.then("Slice", [0], [-1]).then("Pad", [0, 1])
        # Leftover actions form no block, and a chunk shorter than one holds its last action.
        actions = chunk.then("Gather", np.arange(blocks * self.stride).clip(max=chunk_length - 1))
        actions = _standardised(actions, "predictor.action_scale").reshape(blocks, -1)
        embeddings = _head(actions, "predictor.action_encoder").then("Gelu")
        if self.tasks:
            embeddings += graph.apply("Gather", weights["predictor.task_embedding"], task)
        predicted = self._rollout(latent, embeddings, blocks)
        if self.heads == "paper":
            logits = _head(predicted, "local_verifier")
        else:
            both = graph.concat([latent.then("Expand", [blocks, 1]), predicted], axis=1) * LATENT_DIM**0.5
            age = np.arange(blocks, dtype=np.float32)[:, None] - MIDDLE_BLOCK
            features = graph.concat([both, age], axis=1).linear("prefix_head.0").then("Gelu")
            logits = _head(features, "prefix_head.2")
        return graph.compile(logits.reshape(-1).then("Sigmoid"))

    def _rollout(self, latent: Value, embeddings: Value, blocks: int) -> Value:
        """(1, 128) and (K, 128) -> the prediction after each block, (K, 128)."""
        graph = latent.graph
        weight_ih, weight_hh, bias_ih, bias_hh = (
            graph.weights[f"predictor.transition.{name}"]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        latent_weight = graph.constant(weight_ih[:, :LATENT_DIM])
        recurrent = graph.constant(weight_hh), graph.constant(bias_hh)
        action_gates = embeddings.then("Gemm", weight_ih[:, LATENT_DIM:], bias_ih, transB=1)
        hidden = graph.constant(np.zeros((1, HIDDEN_DIM)))
        sizes = [2 * HIDDEN_DIM, HIDDEN_DIM]
        outputs = []
        for gates in action_gates.split([1] * blocks, axis=0):
            input_gates, input_new = latent.then("Gemm", latent_weight, gates, transB=1).split(sizes, axis=1)
            hidden_gates, hidden_new = hidden.then("Gemm", *recurrent, transB=1).split(sizes, axis=1)
            reset, keep = (input_gates + hidden_gates).then("Sigmoid").split([HIDDEN_DIM] * 2, axis=1)
            new = (input_new + reset * hidden_new).then("Tanh")
            hidden = new + keep * (hidden - new)
            change = _head(hidden, "predictor.update")
            if not self.direct:
                latent = _unit(latent + change)
            outputs.append(change if self.direct else latent)
        return graph.concat(outputs, axis=0)


@dataclass(frozen=True)
class StoredNetwork:
    blueprint: Blueprint
    weights: Weights


def _linear_shapes(module: str, inputs: int, outputs: int) -> _Shapes:
    return {f"{module}.weight": (outputs, inputs), f"{module}.bias": (outputs,)}


def _head_shapes(module: str, inputs: int, hidden: int, outputs: int) -> _Shapes:
    norm: _Shapes = {f"{module}.0.weight": (inputs,), f"{module}.0.bias": (inputs,)}
    return (
        norm | _linear_shapes(f"{module}.1", inputs, hidden) | _linear_shapes(f"{module}.3", hidden, outputs)
    )


def _head(values: Value, module: str) -> Value:
    return values.layer_norm(f"{module}.0").linear(f"{module}.1").then("Gelu").linear(f"{module}.3")


def _standardised(values: Value, module: str) -> Value:
    weights = values.graph.weights
    return (values - weights[f"{module}.mean"]) / weights[f"{module}.deviation"]


def _unit(vectors: Value) -> Value:
    return vectors / vectors.then("ReduceL2", [-1]).then("Clip", 1e-12)
