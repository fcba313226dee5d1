"""The paper's five losses (Section 3.3 and Appendix A.2)."""

import torch
from torch import Tensor
from torch.nn import functional

from pav_core.rollouts.batch import Batch
from pav_core.verifier.predictor import Predictor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` where `mask` holds; 0 if it holds nowhere."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def class_balanced_mean(values: Tensor, success: Tensor) -> Tensor:
    """The mean of the successes' mean and the failures' mean, or the one of them that exists."""
    classes = success.any().int() + (~success).any().int()
    return (masked_mean(values, success) + masked_mean(values, ~success)) / classes.clamp(min=1)


def cosine_distance(predicted: Tensor, target: Tensor) -> Tensor:
    """1 - cos between unit latents, over the last axis."""
    return 1 - (predicted * target).sum(dim=-1)


def swap_donors(tasks: Tensor) -> Tensor:
    """For each query, the one before it of the same task, cyclically; itself if there is no other."""
    order = tasks.argsort(stable=True)
    grouped = tasks[order]
    first, stop = torch.searchsorted(grouped, grouped), torch.searchsorted(grouped, grouped, right=True)
    place = torch.arange(len(tasks), device=tasks.device)
    return order[torch.where(place == first, stop, place) - 1][order.argsort()]


def predict(
    predictor: Predictor, batch: Batch, latents: Tensor, targets: Tensor, lengths: Tensor, margin: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """Predictions for the first `lengths` blocks of each query, (Q, K, 128), and their two losses.

    `latents`, (Q, 128), are the queries' and `targets`, (N, 128), the boundaries', which are detached here.
    Alignment is the mean of d(prediction, target) over observed blocks. Swap is the mean of
    max(0, margin + d(prediction, target) - d(prediction with a donor's chunk, target)).
    """
    blocks = predictor.blocks(batch.chunks, batch.states[batch.start])
    tasks = batch.task[batch.query_episode]

    def rollout(latents: Tensor, blocks: Tensor, lengths: Tensor, tasks: Tensor) -> Tensor:
        return predictor.rollout(latents, blocks, lengths, *([tasks] if predictor.tasks else []))

    if predictor.direct:
        return rollout(latents, blocks, lengths, tasks), {}
    donors = swap_donors(tasks)
    has_donor = donors != torch.arange(len(donors), device=donors.device)
    pairs = (latents, latents), (blocks, blocks[donors]), (lengths, batch.executed), (tasks, tasks)
    both = rollout(*map(torch.cat, pairs)).unflatten(0, (2, -1))
    distance, swapped_distance = cosine_distance(both, targets.detach()[batch.reached])
    observed = batch.observed_mask
    return both[0], {
        "alignment": masked_mean(distance, observed),
        "swap": masked_mean((margin + distance - swapped_distance).relu(), observed & has_donor[:, None]),
    }


def trajectory_losses(logits: Tensor, batch: Batch, success_target: float) -> Tensor:
    """Each episode's loss, (E,), from the logits of q, (Q, K).

    A success has the mean cross-entropy of its executed blocks against `success_target`. A failure has
    -log(1 - product of q).
    """
    mask = batch.executed_mask
    log_q = functional.logsigmoid(logits)
    cross_entropy = (1 - success_target) * logits - log_q
    blocks = batch.sum_by_episode(batch.executed.to(logits.dtype))
    smoothed = batch.sum_by_episode((cross_entropy * mask).sum(dim=1)) / blocks
    log_survival = batch.sum_by_episode((log_q * mask).sum(dim=1)).clamp(max=-1e-12)
    return torch.where(batch.success, smoothed, -torch.log(-torch.expm1(log_survival)))


def localization_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The mean of 1 - q over all executed blocks of the failed episodes."""
    failed = ~batch.success[batch.query_episode]
    return masked_mean(torch.sigmoid(-logits), batch.executed_mask & failed[:, None])


def completion_loss(logits: Tensor, success: Tensor) -> Tensor:
    """Class-balanced cross-entropy of the outcome, from the completion head's logits, (E,)."""
    losses = functional.binary_cross_entropy_with_logits(logits, success.to(logits.dtype), reduction="none")
    return class_balanced_mean(losses, success)
