"""Anchored verifiers of folder format 2, which have no plan revision and tell tasks apart by the scene."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.forest import Forest
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.phases import PhasePredictor
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import CALM_AGE, block_count
from pav_core.verifier.anchored.weights import Assessment, Weights
from pav_core.verifier.card import Card
from pav_core.verifier.features import SceneFeatures
from pav_core.verifier.named_arrays import unflatten


@dataclass(frozen=True)
class PooledWeights(Weights):
    task_weights: Floats
    """(F, tasks)."""
    task_coefficients: Floats
    """(tasks, kinds, P)."""
    task_bounds: Indices
    """(tasks, 2)."""

    @classmethod
    def upgrade(cls, arrays: Mapping[str, NDArray[Any]], card: Card) -> "PooledWeights":
        """From the arrays under the names that format 2 gave them."""
        coefficients = np.insert(arrays["harms"], CALM_AGE, 0, axis=1)
        always_revised = np.ones(block_count(card.chunk_length, card.stride), np.float32)
        return cls(
            baseline=card.baseline,
            stride=card.stride,
            chunk_length=card.chunk_length,
            scene=unflatten(SceneFeatures, arrays),
            motion=unflatten(MotionScale, {**arrays, "displacement_scale": arrays["way_scale"]}),
            phases=unflatten(PhasePredictor, arrays),
            revision=Forest.constant(always_revised),
            value_weights=arrays["value_weights"],
            coefficients=coefficients.mean(axis=0),
            bounds=arrays["bounds"][0],
            farthest=arrays["farthest"].item(),
            task_weights=arrays["task_weights"],
            task_coefficients=coefficients,
            task_bounds=arrays["bounds"],
        )

    def assess(
        self, settings: AnchoredSettings, context: ArrayLike, chunk: ArrayLike, state: ArrayLike
    ) -> Assessment:
        found = super().assess(settings, context, chunk, state)
        task = (found.features @ self.task_weights).argmax()
        bounds = tuple(self.task_bounds[task].tolist()) if found.is_known else found.table.bounds
        return found._replace(
            table=replace(found.table, coefficients=self.task_coefficients[task], bounds=bounds)
        )
