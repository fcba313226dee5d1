"""The paper's method, as its Appendix A gives it."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pav_core.records.arrays import Floats
from pav_core.records.proposal import Choice
from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.verifier import losses
from pav_core.verifier.network import Verifier
from pav_core.verifier.recipes.base import Objective, Recipe, TrainingSettings
from pav_core.verifier.rule import prefix_scores, select_horizon


class PaperSettings(TrainingSettings):
    trajectory_weight: float = Field(1.0, ge=0, description="weight of the trajectory loss")
    localization_weight: float = Field(0.01, ge=0, description="weight of the localization loss")
    completion_weight: float = Field(0.25, ge=0, description="weight of the completion loss")
    success_target: float = Field(0.95, gt=0, le=1, description="q that successful blocks are trained to")
    beta: float = Field(0.9, ge=0, le=1, description="score that every executed prefix must reach")
    eta: float = Field(0.5, ge=0, le=1, description="length normalisation: 0 product, 1 geometric mean")


class PaperObjective(Objective):
    def __init__(self, network: Verifier, settings: PaperSettings) -> None:
        super().__init__()
        self.network = network
        self.settings = settings

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        network, predictor, settings = self.network, self.network.predictor, self.settings
        seen_ending = batch.terminal != NOWHERE
        with torch.no_grad():
            targets = predictor.encode(batch.contexts)
        encoded = predictor.encode(batch.contexts[torch.cat([batch.start, batch.terminal[seen_ending]])])
        latents, endings = encoded.tensor_split([len(batch.start)])
        predicted, terms = losses.predict(
            predictor, batch, latents, targets, batch.executed, settings.swap_margin
        )
        logits = network.local_verifier(predicted).squeeze(-1)
        trajectories = losses.trajectory_losses(logits, batch, settings.success_target)
        completion_logits = network.completion_head(endings).squeeze(-1)
        return terms | {
            "trajectory": losses.class_balanced_mean(trajectories, batch.success),
            "localization": losses.localization_loss(logits, batch),
            "completion": losses.completion_loss(completion_logits, batch.success[seen_ending]),
        }

    def validation_losses(self, batch: Batch) -> Tensor:
        predictor = self.network.predictor
        blocks = predictor.blocks(batch.chunks, batch.states[batch.start])
        predicted = predictor.rollout(predictor.encode(batch.contexts[batch.start]), blocks, batch.executed)
        logits = self.network.local_verifier(predicted).squeeze(-1)
        return losses.trajectory_losses(logits, batch, self.settings.success_target)


class PaperRecipe(Recipe[PaperSettings, Verifier]):
    name = "paper"
    settings_type = PaperSettings
    operating_point_name = "beta"
    candidates = (0.92, 0.91, 0.90, 0.89, 0.88, 0.85)

    def build_network(self, context_dim: int, action_dim: int, stride: int) -> Verifier:
        settings = self.settings
        return Verifier(
            context_dim, action_dim, stride, offsets=settings.action_offsets, direct=settings.direct
        )

    def build_objective(self, network: Verifier) -> Objective:
        return PaperObjective(network, self.settings)

    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        eta = self.settings.eta
        horizon = select_horizon(outputs, stride=stride, beta=operating_point, eta=eta)
        return Choice(horizon, outputs, prefix_scores(outputs, eta=eta), operating_point)

    def success_estimates(self, outputs: Floats) -> Floats:
        return np.cumprod(outputs)
