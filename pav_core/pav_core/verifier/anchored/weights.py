"""All that training finds for one task, and the pass from a query to its cost table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.forest import Forest
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.phases import PhasePredictor, joined, surviving
from pav_core.verifier.anchored.revision import expected_revision
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import block_count
from pav_core.verifier.features import SceneFeatures, kernel_features
from pav_core.verifier.usable import hold_last


class Assessment(NamedTuple):
    """Of one query."""

    table: CostTable
    value: float
    """The chance that the episode succeeds."""
    is_known: bool
    """Whether the scene is like the recorded ones."""
    features: Floats
    """(F,)."""


@dataclass(frozen=True)
class Weights:
    baseline: int
    stride: int
    chunk_length: int
    """The actions of a chunk that the model looks at."""
    scene: SceneFeatures
    motion: MotionScale
    phases: PhasePredictor
    revision: Forest
    value_weights: Floats
    """(F,)."""
    coefficients: Floats
    """(kinds, P): the chance of success that one unit of staleness costs."""
    bounds: Indices
    """(2,): the shortest and the longest horizon that the rollouts tried."""
    farthest: float
    """A scene whose squared distance from every landmark is larger is unknown, and gets the baseline."""

    def assess(
        self, settings: AnchoredSettings, context: ArrayLike, chunk: ArrayLike, state: ArrayLike
    ) -> Assessment:
        """From (C,), (H, A) and (S,)."""
        contexts, chunks, states = (np.asarray(one, np.float32)[None] for one in (context, chunk, state))
        self._check(contexts[0], chunks[0], states[0])
        length = min(chunks.shape[1], self.chunk_length)
        chunks, blocks = hold_last(chunks, self.chunk_length), block_count(length, self.stride)
        with np.errstate(all="ignore"):
            points = self.scene.points(contexts, states, chunks)
            features, distances = kernel_features(points, self.scene.landmarks)
            displacements = self.motion.displacements(chunks)
            predicted = self.phases(features, points, chunks, self.stride)
            from_chunk = self.motion.phases(chunks, displacements, self.stride)
            phases = surviving(joined(predicted, from_chunk, settings), settings)[..., :blocks]
            revision = expected_revision(self.revision, points, states, settings)[:, :blocks]
        if not (np.isfinite(features).all() and np.isfinite(phases).all()):
            raise ValueError("its values are too large")
        bounds, is_known = tuple(self.bounds.tolist()), bool(distances[0] <= self.farthest)
        if not is_known:
            bounds, revision = (self.baseline, self.baseline), np.ones_like(revision)
        arrays = self.coefficients, phases, revision, displacements[:, :length]
        table = CostTable(self.baseline, self.stride, *arrays, bounds, settings)
        value = min(max(float(features[0] @ self.value_weights), 0), 1)
        return Assessment(table, value, is_known, features[0])

    def _check(self, context: Floats, chunk: Floats, state: Floats) -> None:
        expected = {
            "context": (context, self.scene.context_mean.shape),
            "chunk": (chunk, (max(1, len(chunk)), len(self.motion.action_scale))),
            "state": (state, self.scene.state_mean.shape),
        }
        for name, (values, shape) in expected.items():
            if values.shape != shape:
                raise ValueError(f"the {name} has shape {values.shape}, but the verifier takes {shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"the {name} holds a value that is not finite")
