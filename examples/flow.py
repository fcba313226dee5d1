"""The examples' policy network in NumPy: flow matching that predicts the clean chunk."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

EULER_STEPS = 4
# Half the noise of training: the plans of successive queries agree better, and more episodes succeed.
NOISE_SCALE = 0.5


class FlowPolicy:
    """An encoder of the observation, and a residual MLP that turns noise into a chunk of actions."""

    def __init__(self, weights: Path) -> None:
        self._weights = {name: value.astype(np.float32) for name, value in load_file(weights).items()}
        self._blocks = sum(name.endswith(".inner.weight") for name in self._weights)
        self._times = np.linspace(0, 1, EULER_STEPS, endpoint=False, dtype=np.float32)
        self._time_terms = np.outer(self._times, self._weights["time.weight"]) + self._weights["time.bias"]

    def __call__(self, inputs: np.ndarray, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns a chunk (H, A), and the encoder's features (width,), which do not depend on the seed."""
        weights = self._weights
        inputs = ((inputs - weights["input_mean"]) / weights["input_scale"]).astype(np.float32)
        features = np.maximum(self._linear("encoder.2", np.maximum(self._linear("encoder.0", inputs), 0)), 0)
        conditions = self._linear("condition", features) + self._time_terms
        chunk = np.random.default_rng(seed).standard_normal(weights["chunk_mean"].size, dtype=np.float32)
        chunk *= NOISE_SCALE
        for step, condition in enumerate(conditions):
            chunk += (self._clean(chunk, condition) - chunk) / (EULER_STEPS - step)
        return chunk.reshape(weights["chunk_mean"].shape) * weights["chunk_scale"] + weights[
            "chunk_mean"
        ], features

    def _clean(self, chunk: np.ndarray, condition: np.ndarray) -> np.ndarray:
        hidden = self._linear("chunk", chunk) + condition
        for block in range(self._blocks):
            normalised = hidden * (hidden @ hidden / hidden.size + 1e-6) ** -0.5
            inner = np.maximum(self._linear(f"blocks.{block}.inner", normalised), 0)
            hidden += self._linear(f"blocks.{block}.outer", inner)
        return self._linear("head", hidden)

    def _linear(self, name: str, vector: np.ndarray) -> np.ndarray:
        return self._weights[name + ".weight"].dot(vector) + self._weights[name + ".bias"]
