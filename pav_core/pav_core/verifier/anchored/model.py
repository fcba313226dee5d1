"""The anchored verifier at work: from a query to the harm that lies along its chunk."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.cost_table import CostTable, stops
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.phases import PhasePredictor, all_phases, surviving
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.features import SceneFeatures, kernel_features
from pav_core.verifier.usable import hold_last


@dataclass(frozen=True)
class Model:
    baseline: int
    stride: int
    chunk_length: int
    features: SceneFeatures
    motion: MotionScale
    predictor: PhasePredictor
    task_weights: Floats
    """(F, tasks)."""
    value_weights: Floats
    """(F,)."""
    hazards: Floats
    """(tasks, kinds, places): the chance of success that one dose takes."""
    bounds: Indices
    """(tasks, 2)."""
    farthest: Floats
    """(): a scene farther than this from every landmark is unknown, and gets the baseline."""
    direct: bool = False

    def __call__(
        self, context: ArrayLike, chunk: ArrayLike, state: ArrayLike, task: None = None
    ) -> CostTable:
        """From (C,), (H, A) and (S,)."""
        contexts, chunks, states = (np.asarray(one, np.float32)[None] for one in (context, chunk, state))
        self._check(contexts[0], chunks[0], states[0])
        length = min(chunks.shape[1], self.chunk_length)
        chunks = hold_last(chunks, self.chunk_length)
        with np.errstate(all="ignore"):
            points = self.features.points(contexts, states, chunks)
            features, distances = kernel_features(points, self.features.landmarks)
            predicted = self.predictor(features, points, chunks, self.stride)
            phases = surviving(all_phases(predicted, self.motion.phases(chunks, self.stride), self.direct))
        if not (np.isfinite(features).all() and np.isfinite(phases).all()):
            raise ValueError("its values are too large")
        phases, displacements = (
            phases[..., : block_count(length, self.stride)],
            self.motion.displacements(chunks[:, :length]),
        )
        tasks = (features @ self.task_weights).argmax(axis=1)
        bounds = np.where(distances[:, None] > self.farthest, self.baseline, self.bounds[tasks])
        value = float(np.clip(features[0] @ self.value_weights, 0, 1))
        hazards = self.hazards[tasks] @ phases
        return CostTable(self.baseline, self.stride, hazards, phases[:, 0], displacements, bounds, value)

    def prepare(self, chunk_length: int) -> None:
        stops(self.baseline, self.stride, min(chunk_length, self.chunk_length))

    def weights(self) -> dict[str, NDArray[Any]]:
        """The arrays by name. The card holds the rest."""
        named = vars(self.features) | vars(self.motion) | vars(self.predictor) | vars(self)
        return {name: values for name, values in named.items() if isinstance(values, np.ndarray)}

    @classmethod
    def of(
        cls,
        baseline: int,
        stride: int,
        chunk_length: int,
        weights: Mapping[str, NDArray[Any]],
        *,
        direct: bool,
    ) -> "Model":
        def arrays(kind: Any) -> dict[str, Any]:
            return {field.name: weights[field.name] for field in fields(kind) if field.name in weights}

        parts = (
            SceneFeatures(**arrays(SceneFeatures)),
            MotionScale(**arrays(MotionScale)),
            PhasePredictor(**arrays(PhasePredictor)),
        )
        return cls(baseline, stride, chunk_length, *parts, **arrays(cls), direct=direct)

    def _check(self, context: Floats, chunk: Floats, state: Floats) -> None:
        expected = {
            "context": (context, self.features.context_mean.shape),
            "chunk": (chunk, (max(1, len(chunk)), len(self.motion.action_scale))),
            "state": (state, self.features.state_mean.shape),
        }
        for name, (values, shape) in expected.items():
            if values.shape != shape:
                raise ValueError(f"the {name} has shape {values.shape}, but the verifier takes {shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"the {name} holds a value that is not finite")
