"""The value recipe: the paper's predictor, with credit for the outcome passed back from block to block.

Q_k is the chance of success if the robot stops after block k, looks again, and chooses well from then on.
V is that chance for an observed scene. The rule executes the longest prefix whose Q is close to the best.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from pav_core.records.arrays import Floats
from pav_core.records.episode import HINDSIGHT, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.verifier import losses
from pav_core.verifier.network import Network
from pav_core.verifier.predictor import LATENT_DIM, Predictor, head
from pav_core.verifier.recipes.base import Objective, Recipe, TrainingSettings
from pav_core.verifier.value_targets import value_targets

_HEAD_DIM = 96


class ValueSettings(TrainingSettings):
    epochs: int | None = Field(None, ge=1, le=100_000, description="passes; by default enough for `updates`")
    batch_episodes: int = Field(24, ge=1, le=256, description="episodes in a batch")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="AdamW's constant learning rate")
    weight_decay: float = Field(0.05, ge=0, le=1, description="AdamW's weight decay")
    validation_share: float = Field(0.0, ge=0, lt=0.5, description="share of initial states to validate on")
    test_share: float = Field(0.1, ge=0, lt=0.5, description="share of initial states that is never seen")
    balance_outcomes: bool = Field(False, description="equal weight for both outcomes; it would bias Q")
    keep: Literal["best", "last"] = Field("last", description="which epoch's weights to keep")
    action_offsets: bool = Field(True, description="read joint targets as offsets from the current joints")
    prefix_value_weight: float = Field(4.0, ge=0, description="weight of the loss on Q")
    scene_value_weight: float = Field(4.0, ge=0, description="weight of the loss on V")
    discount: float = Field(1.0, gt=0, le=1, description="factor on the value for each block executed")
    query_cost: float = Field(0.003, ge=0, le=0.1, description="value that each query takes away")
    trace: float = Field(0.5, ge=0, le=1, description="share of a later query's surprise that is passed back")
    averaging: float = Field(0.02, gt=0, le=1, description="step of the moving average of the weights")
    dropout: float = Field(0.1, ge=0, lt=1, description="share of the context hidden in training")
    margin: float = Field(0.005, ge=0, le=1, description="chance of success that a longer prefix may give up")


class ValueNetwork(Network):
    """Its output is Q for each block, in (0, 1)."""

    def __init__(self, context_dim: int, action_dim: int, stride: int, settings: ValueSettings) -> None:
        super().__init__(context_dim, action_dim, stride)
        self.predictor = Predictor(
            context_dim, action_dim, stride, offsets=settings.action_offsets, direct=settings.direct
        )
        self.scene_head = head(LATENT_DIM, _HEAD_DIM, 1)
        self.prefix_head = nn.Sequential(
            nn.Linear(2 * LATENT_DIM + 1, _HEAD_DIM), nn.GELU(), head(_HEAD_DIM, _HEAD_DIM, 1)
        )

    def scene_values(self, latents: Tensor) -> Tensor:
        """(B, 128) to V, (B,)."""
        values: Tensor = self.scene_head(latents).squeeze(-1).sigmoid()
        return values

    def prefix_values(self, latents: Tensor, predicted: Tensor) -> Tensor:
        """(B, 128) and (B, K, 128) to Q, (B, K).

        A prediction does not say how far to trust it. So the head also sees where it began, and how long ago.
        """
        blocks = torch.arange(predicted.shape[1], device=predicted.device, dtype=predicted.dtype)
        age = blocks[None, :, None].expand(len(predicted), -1, -1) - 4
        both = torch.cat([latents[:, None].expand_as(predicted), predicted], dim=-1) * LATENT_DIM**0.5
        values: Tensor = self.prefix_head(torch.cat([both, age], dim=-1)).squeeze(-1).sigmoid()
        return values

    def outputs(self, contexts: Tensor, chunks: Tensor, states: Tensor | None) -> Tensor:
        latents = self.predictor.encode(contexts)
        return self.prefix_values(
            latents, self.predictor.rollout(latents, self.predictor.blocks(chunks, states))
        )


class ValueObjective(Objective):
    """Trains a copy. The network itself is that copy's moving average, and gives the targets."""

    def __init__(self, network: ValueNetwork, settings: ValueSettings) -> None:
        super().__init__()
        self.learner = deepcopy(network)
        self.network = network.requires_grad_(False)
        self.settings = settings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        learner, settings = self.learner, self.settings
        with torch.no_grad():
            observed = self.network.predictor.encode(batch.contexts)
            scene_values = self.network.scene_values(observed)
        latents = learner.predictor.encode(self._blurred(batch.contexts[batch.start]))
        predicted, terms = losses.predict(
            learner.predictor, batch, latents, observed, batch.proposed, settings.swap_margin
        )
        values = learner.prefix_values(latents, predicted)
        targets = value_targets(
            batch, values.detach(), scene_values, settings.discount, settings.query_cost, settings.trace
        )
        return terms | {
            "prefix_value": losses.masked_mean((values - targets.prefix).square(), targets.known),
            "scene_value": functional.mse_loss(learner.scene_values(latents), targets.scene),
        }

    def validation_losses(self, batch: Batch) -> Tensor:
        """The squared error of Q at the last executed block of each query, against the outcome."""
        values = self.network(batch.contexts[batch.start], batch.chunks, batch.states[batch.start])
        last = ((batch.reached != NOWHERE).sum(dim=1, keepdim=True) - 1).clamp(min=0)
        errors = (values.gather(1, last).squeeze(1) - batch.success[batch.query_episode].float()).square()
        return batch.sum_by_episode(errors) / batch.sum_by_episode(torch.ones_like(errors))

    def after_step(self) -> None:
        for average, learned in zip(self.network.parameters(), self.learner.parameters(), strict=True):
            average.lerp_(learned, self.settings.averaging)

    def _blurred(self, contexts: Tensor) -> Tensor:
        mean = self.learner.predictor.context_scale.mean
        return mean + functional.dropout(contexts - mean, self.settings.dropout)


class ValueRecipe(Recipe[ValueSettings, ValueNetwork]):
    name = "value"
    settings_type = ValueSettings
    operating_point_name = "margin"
    candidates = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05)

    def check_episodes(self, infos: Sequence[EpisodeInfo]) -> None:
        if imported := sum(info.selector == HINDSIGHT for info in infos):
            raise PavError(
                f"{imported} imported episodes lack the policy's queries, which the value recipe needs",
                "Leave them out, or train with --recipe paper",
            )

    def build_network(self, context_dim: int, action_dim: int, stride: int) -> ValueNetwork:
        return ValueNetwork(context_dim, action_dim, stride, self.settings)

    def build_objective(self, network: ValueNetwork) -> Objective:
        return ValueObjective(network, self.settings)

    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        threshold = float(outputs.max()) - operating_point
        blocks = int(np.flatnonzero(outputs >= threshold)[-1]) + 1
        return Choice(stride * blocks, outputs, outputs, max(threshold, 0))

    def success_estimates(self, outputs: Floats) -> Floats:
        return outputs
