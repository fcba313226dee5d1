"""The paper's losses, put together as its Appendix A.2 does."""

import torch
from torch import Tensor

from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.verifier import losses
from pav_core.verifier.network import Verifier
from pav_core.verifier.objective import Objective
from pav_core.verifier.recipes.settings import PaperSettings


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
        latents = predictor.encode(batch.contexts[batch.start])
        predicted = predictor.rollout(latents, blocks, batch.executed, batch.task[batch.query_episode])
        logits = self.network.local_verifier(predicted).squeeze(-1)
        return losses.trajectory_losses(logits, batch, self.settings.success_target)
