"""The three passes of `FlowNetwork`, as programs that need no torch.

The benchmark is frozen down to the last bit, since a last bit can change an episode. So keep the order of
the arithmetic.
"""

import numpy as np

from pav_core.plugins.franka.builtin.inputs import PADDING, PIXELS, PROMPT_LENGTH, PROPRIOCEPTION
from pav_core.plugins.franka.builtin.sizes import (
    ACTION_DIM,
    CHUNK_LENGTH,
    CONTEXT_DIM,
    EXPERT_HEADS,
    EXPERT_WIDTH,
    KEYPOINTS,
    LAYERS,
    PREFIX_HEADS,
    PREFIX_WIDTH,
)
from pav_core.records.arrays import Floats
from pav_core.records.observation import CAMERAS
from pav_core.verifier.runtime.graph import Graph, Program, Value, Weights
from pav_core.verifier.runtime.onnx_wire import element_type

_FLOAT = element_type(np.float32)


def context_program(weights: Weights) -> Program:
    """(3, 56, 56, 3) bytes, (8,) words and (11,) -> the context, (392,)."""
    graph = Graph(weights)
    thumbnails = graph.input(len(CAMERAS), PIXELS, PIXELS, 3, dtype=np.uint8)
    prompt = graph.input(PROMPT_LENGTH, dtype=np.int64)
    state = ((graph.input(PROPRIOCEPTION) - weights["state_mean"]) / weights["state_scale"]).reshape(1, -1)
    images = thumbnails.transpose(0, 3, 1, 2).then("Cast", to=_FLOAT) / 64.0 - 2.0
    seen = [
        _camera_token(image, f"cameras.{index}")
        for index, image in enumerate(images.split([1] * len(CAMERAS), axis=0))
    ]
    words = graph.apply("Gather", weights["words.weight"], prompt) + weights["word_places"]
    tokens = graph.concat([*seen, words, state.linear("state")], axis=0)
    length = len(CAMERAS) + PROMPT_LENGTH + 1
    padding = prompt.then("Equal", PADDING).then("Pad", [len(CAMERAS), 1])
    for layer in range(LAYERS):
        shape = length, PREFIX_HEADS, PREFIX_WIDTH // PREFIX_HEADS
        tokens, change, _ = _block(tokens, f"prefix.{layer}", shape, padding)
        if layer < LAYERS - 1:
            tokens += change
    # With three axes the runtime fuses this sum with the norm, which rounds in its own way.
    hidden = (tokens.reshape(1, length, -1) + change.reshape(1, length, -1)).layer_norm("prefix_norm")
    is_padding = padding.reshape(1, length, 1)
    total = graph.apply("Where", is_padding, 0.0, hidden).then("ReduceSum", [1], keepdims=0)
    pooled = [
        total / padding.then("Not").then("Cast", to=_FLOAT).then("ReduceSum"),
        graph.apply("Where", is_padding, -np.inf, hidden).then("ReduceMax", [1], keepdims=0),
        hidden.then("Gather", length - 1, axis=1),
        state.then("Slice", [0], [ACTION_DIM], [1]),
    ]
    return graph.compile(graph.concat(pooled, axis=1).reshape(-1))


def condition_program(weights: Weights) -> Program:
    """The context, (392,) -> the `Condition`: tokens, (H, 64), and draft, (H, 8)."""
    graph = Graph(weights)
    features = graph.input(CONTEXT_DIM).reshape(1, -1)
    for layer in (0, 2, 4):
        features = _silu(features.linear(f"trunk.{layer}"))
    tokens = features.linear("summary") + weights["action_places"]
    return graph.compile(tokens, features.linear("draft").reshape(CHUNK_LENGTH, ACTION_DIM))


def denoising_program(weights: Weights) -> Program:
    """The `Condition`, noisy chunks, (N, H, 8), and the time, () -> clean chunks and attention, (H, H)."""
    graph = Graph(weights)
    places, draft = graph.input(CHUNK_LENGTH, EXPERT_WIDTH), graph.input(CHUNK_LENGTH, ACTION_DIM)
    noisy, time = graph.input("N", CHUNK_LENGTH, ACTION_DIM), graph.input()
    column = graph.concat([noisy.then("Shape", end=2), [1]], axis=0)
    given = [
        draft.then("Expand", column),
        noisy - (graph.constant(1.0) - time) * draft,
        time.then("Expand", column),
    ]
    actions = graph.concat(given, axis=2).reshape(-1, 2 * ACTION_DIM + 1).linear("actions_in")
    tokens = (places + actions.reshape(-1, CHUNK_LENGTH, EXPERT_WIDTH)).reshape(-1, EXPERT_WIDTH)
    attentions = []
    for layer in range(LAYERS):
        shape = CHUNK_LENGTH, EXPERT_HEADS, EXPERT_WIDTH // EXPERT_HEADS
        tokens, change, attention = _block(tokens, f"expert.{layer}", shape)
        tokens += change
        attentions.append(attention)
    clean = draft + tokens.linear("actions_out").reshape(-1, CHUNK_LENGTH, ACTION_DIM)
    return graph.compile(clean, graph.concat(attentions, axis=0).then("ReduceMean", [0, 1], keepdims=0))


def _camera_token(image: Value, module: str) -> Value:
    """(1, 3, 56, 56) -> (1, 128)."""
    graph = image.graph
    maps = image.then("Conv", *graph.parameters(f"{module}.maps.0"), strides=[4, 4]).then("Relu")
    maps = maps.then("Conv", *graph.parameters(f"{module}.maps.2"), pads=[1] * 4).then("Relu")
    heat = maps.then("Conv", *graph.parameters(f"{module}.maps.4")).reshape(1, KEYPOINTS, -1) * 4.0
    places = heat.then("Softmax", axis=-1) @ _grid(PIXELS // 4)
    sharpness = heat.then("ReduceLogSumExp", [-1], keepdims=0) - heat.then("ReduceMean", [-1], keepdims=0)
    features = graph.concat([places.reshape(1, -1), sharpness.then("Log") - 2.0], axis=1)
    return features.linear(f"{module}.token")


def _grid(side: int) -> Floats:
    """(side * side, 2). The axis rounds as `torch.linspace(-2, 2, side)`, which counts from both ends."""
    step, index = float(np.float32(4 / (side - 1))), np.arange(side)
    axis = np.where(index < side // 2, step * index - 2, 2 - step * index[::-1])
    return np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)


def _block(
    tokens: Value, module: str, shape: tuple[int, int, int], padding: Value | None = None
) -> tuple[Value, Value, Value]:
    """The tokens after attention, what the MLP adds to them, and the attention, (N, heads, T, T).

    `tokens` are (N T, width), and `shape` is T, the heads and the width of a head.
    """
    length, heads, depth = shape
    mixed = tokens.layer_norm(f"{module}.qkv.0").linear(f"{module}.qkv.1")
    query, key, value = mixed.reshape(-1, length, 3 * heads, depth).split([heads] * 3, axis=2)
    logits = query.transpose(0, 2, 1, 3) @ key.transpose(0, 2, 3, 1) * depth**-0.5
    if padding:
        logits = padding.then("Where", -np.inf, logits)
    attention = logits.then("Softmax", axis=-1)
    attended = (attention @ value.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3).reshape(-1, heads * depth)
    tokens += attended.linear(f"{module}.out")
    hidden = _silu(tokens.layer_norm(f"{module}.mlp.0").linear(f"{module}.mlp.1"))
    return tokens, hidden.linear(f"{module}.mlp.3"), attention


def _silu(values: Value) -> Value:
    return values * values.then("Sigmoid")
