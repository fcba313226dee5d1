"""The value recipe's network, and what trains it."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.verifier import losses
from pav_core.verifier.blueprint import LATENT_DIM, MIDDLE_BLOCK, VALUE_HEAD_DIM, Blueprint
from pav_core.verifier.network import Network
from pav_core.verifier.objective import Objective
from pav_core.verifier.predictor import Predictor, head
from pav_core.verifier.recipes.settings import ValueSettings
from pav_core.verifier.value_targets import value_targets


class ValueNetwork(Network):
    """Its output is Q for each block, in (0, 1)."""

    def __init__(self, context_dim: int, action_dim: int, stride: int, settings: ValueSettings) -> None:
        super().__init__(context_dim, action_dim, stride)
        self.predictor = Predictor(
            context_dim, action_dim, stride, offsets=settings.action_offsets, direct=settings.direct
        )
        self.scene_head = head(LATENT_DIM, VALUE_HEAD_DIM, 1)
        self.prefix_head = nn.Sequential(
            nn.Linear(2 * LATENT_DIM + 1, VALUE_HEAD_DIM), nn.GELU(), head(VALUE_HEAD_DIM, VALUE_HEAD_DIM, 1)
        )

    @property
    def blueprint(self) -> Blueprint | None:
        return self.predictor.blueprint("value") if type(self) is ValueNetwork else None

    def scene_values(self, latents: Tensor) -> Tensor:
        """(B, 128) to V, (B,)."""
        values: Tensor = self.scene_head(latents).squeeze(-1).sigmoid()
        return values

    def prefix_values(self, latents: Tensor, predicted: Tensor) -> Tensor:
        """(B, 128) and (B, K, 128) to Q, (B, K).

        A prediction does not say how far to trust it. So the head also sees where it began, and how long ago.
        """
        blocks = torch.arange(predicted.shape[1], device=predicted.device, dtype=predicted.dtype)
        age = blocks[None, :, None].expand(len(predicted), -1, -1) - MIDDLE_BLOCK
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
