"""Stored verifiers of the recipe `value`. They open and choose as ever, but no new one is trained.

It has the paper's predictor under another head. That head gives Q_k, the chance of success if the robot stops
after block k and looks again. The rule executes the longest prefix whose Q is within `margin` of the best.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.card import CARD_FILE, Card, read_weights
from pav_core.verifier.interface import Model, ScoreFunction, TrainingRun
from pav_core.verifier.paper.architecture import LATENT_DIM, Architecture, Weights, head_shapes, linear_shapes
from pav_core.verifier.paper.scorer import ForwardPass, Head, Scorer, gelu, transposed

_HEAD_DIM = 96
_MIDDLE_BLOCK = 4
"""The head counts a block's age from this one."""
_USUAL_MARGINS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05)


class ValueSettings(Settings):
    """Those that choosing needs. A stored card also holds the settings that it was trained with."""

    action_offsets: bool = Field(True, description="read joint targets as offsets from the current joints")
    direct: bool = Field(False, description="score without predicting")
    margin: float = Field(0.005, ge=0, le=1, description="chance of success that a longer prefix may give up")


class _ValuePass(ForwardPass):
    def verifier_head(self, weights: Weights) -> Callable[[Floats, Floats], Floats]:
        first, first_bias = transposed(weights["prefix_head.0.weight"]), weights["prefix_head.0.bias"]
        rest = Head(weights, "prefix_head.2")

        def head(latent: Floats, predicted: Floats) -> Floats:
            present = np.broadcast_to(latent, predicted.shape)
            age = np.arange(len(predicted), dtype=np.float32) - _MIDDLE_BLOCK
            inputs = np.column_stack([present * LATENT_DIM**0.5, predicted * LATENT_DIM**0.5, age])
            return rest.rows(gelu(inputs.dot(first) + first_bias))

        return head


class ValueModel(Model):
    name = "value"
    settings_type = ValueSettings
    operating_point_name = "margin"

    def __init__(self, card: Card, architecture: Architecture, weights: Weights) -> None:
        self.card, self._architecture, self._weights = card, architecture, weights

    @classmethod
    def fit(cls, records: Iterable[EpisodeRecord], settings: Any, run: TrainingRun) -> "ValueModel":
        raise PavError(
            "Recipe value is no longer trained, because it lost to fixed horizons",
            "Train with --baseline fixed:N, or with --recipe paper",
        )

    @classmethod
    def load(cls, folder: Path, card: Card) -> "ValueModel":
        needed = {key: value for key, value in card.settings.items() if key in ValueSettings.model_fields}
        settings = parse_settings(ValueSettings, needed, str(folder / CARD_FILE))
        architecture = Architecture(
            card.context_dim, card.action_dim, card.stride, settings.action_offsets, settings.direct
        )
        shapes = (
            architecture.predictor_shapes()
            | head_shapes("scene_head", LATENT_DIM, _HEAD_DIM, 1)
            | linear_shapes("prefix_head.0", 2 * LATENT_DIM + 1, _HEAD_DIM)
            | head_shapes("prefix_head.2", _HEAD_DIM, _HEAD_DIM, 1)
        )
        return cls(card, architecture, read_weights(folder, card, shapes))

    def weights(self) -> dict[str, Floats]:
        return dict(self._weights)

    def scorer(self, device: str = "cpu") -> ScoreFunction:
        """Its outputs are Q for each block, (K,). It runs on the CPU alone."""
        scorer = Scorer(_ValuePass(self._architecture, self._weights), device=device)

        def score(
            context: ArrayLike, chunk: ArrayLike, state: ArrayLike | None = None, task: str = ""
        ) -> Floats:
            return scorer(context, chunk, state)

        return score

    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        best = float(outputs.max())
        threshold = best - operating_point
        blocks = int(np.flatnonzero(outputs >= threshold)[-1]) + 1
        reason = (
            f"No longer prefix has a chance of success within {operating_point:.4g} of the best, {best:.3f}."
        )
        return Choice(stride * blocks, outputs, outputs, max(threshold, 0), reason=reason)

    def sweep(self, outputs: Sequence[Floats]) -> Sequence[float]:
        return _USUAL_MARGINS

    def success_estimate(self, outputs: Floats, steps: int) -> float | None:
        blocks = min(steps // self.card.stride, len(outputs))
        return float(outputs[blocks - 1]) if blocks else None
