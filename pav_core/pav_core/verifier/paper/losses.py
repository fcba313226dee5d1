"""The paper's five losses (Section 3.3), in the form that its Appendix A.2 gives them."""

import torch
from torch import Tensor
from torch.nn import functional

from pav_core.verifier.paper.batch import NOWHERE, Batch
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.settings import PaperSettings


def losses(network: Verifier, batch: Batch, settings: PaperSettings) -> dict[str, Tensor]:
    """Each unweighted loss by name. Direct scoring predicts nothing, so it has no alignment and no swap."""
    predictor, executed, tasks = network.predictor, batch.executed, batch.query_task
    has_ending = batch.terminal != NOWHERE
    encoded = predictor.encode(batch.contexts[torch.cat([batch.start, batch.terminal[has_ending]])])
    latents, endings = encoded.tensor_split([len(batch.start)])
    blocks = executed_blocks(network, batch)

    terms = {}
    if network.architecture.direct:
        predicted = predictor.predict_prefixes(latents, blocks, executed, tasks)
    else:
        # One pass predicts from each query's own chunk, and from that of another query of the task.
        donors = swap_donors(tasks)
        pairs = (latents, latents), (blocks, blocks[donors]), (executed, executed), (tasks, tasks)
        predicted, swapped = predictor.predict_prefixes(*map(torch.cat, pairs)).tensor_split(2)
        with torch.no_grad():
            targets = predictor.encode(batch.contexts[batch.reached])
        observed = batch.reached != NOWHERE
        has_donor = (donors != torch.arange(len(donors), device=donors.device)).repeat_interleave(executed)
        terms["alignment"] = alignment_loss(predicted, targets, observed)
        terms["swap"] = swap_loss(predicted, swapped, targets, observed & has_donor, settings.swap_margin)

    logits = network.local_verifier(predicted).squeeze(-1)
    return terms | {
        "trajectory": class_balanced_mean(
            trajectory_losses(logits, batch, settings.success_target), batch.success
        ),
        "localization": localization_loss(logits, batch),
        "completion": completion_loss(
            network.completion_head(endings).squeeze(-1), batch.success[has_ending]
        ),
    }


def validation_losses(network: Verifier, batch: Batch, settings: PaperSettings) -> Tensor:
    """Each episode's trajectory loss, (E,), by which the best epoch is chosen."""
    latents = network.predictor.encode(batch.contexts[batch.start])
    blocks = executed_blocks(network, batch)
    predicted = network.predictor.predict_prefixes(latents, blocks, batch.executed, batch.query_task)
    return trajectory_losses(network.local_verifier(predicted).squeeze(-1), batch, settings.success_target)


def alignment_loss(predicted: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """The mean of d(prediction, target) over the blocks in `mask`, (B,). The latents are (B, 128)."""
    return masked_mean(cosine_distance(predicted, targets), mask)


def swap_loss(predicted: Tensor, swapped: Tensor, targets: Tensor, mask: Tensor, margin: float) -> Tensor:
    """The mean of max(0, margin + d(prediction, target) - d(prediction from a donor's chunk, target))."""
    gaps = cosine_distance(swapped, targets) - cosine_distance(predicted, targets)
    return masked_mean((margin - gaps).relu(), mask)


def trajectory_losses(logits: Tensor, batch: Batch, success_target: float) -> Tensor:
    """Each episode's loss, (E,), from the logits of q, (B,).

    A success has the mean cross-entropy of its blocks against `success_target`. A failure has
    -log(1 - product of q).
    """
    log_q = functional.logsigmoid(logits)
    cross_entropy = (1 - success_target) * logits - log_q
    smoothed = batch.sum_by_episode(cross_entropy) / batch.sum_by_episode(torch.ones_like(logits))
    log_survival = batch.sum_by_episode(log_q).clamp(max=-1e-12)
    return torch.where(batch.success, smoothed, -torch.log(-torch.expm1(log_survival)))


def localization_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The mean of 1 - q over all blocks of the failed episodes."""
    return masked_mean(torch.sigmoid(-logits), ~batch.success[batch.block_episode])


def completion_loss(logits: Tensor, success: Tensor) -> Tensor:
    """Class-balanced cross-entropy of the outcome, from the completion head's logits, (E,)."""
    each = functional.binary_cross_entropy_with_logits(logits, success.to(logits.dtype), reduction="none")
    return class_balanced_mean(each, success)


def executed_blocks(network: Verifier, batch: Batch) -> Tensor:
    """Each query's standardised blocks, as far as the longest executed prefix of the batch reaches."""
    steps = network.stride * int(batch.executed.max())
    return network.predictor.blocks(batch.chunks[:, :steps], batch.states)


def swap_donors(tasks: Tensor) -> Tensor:
    """For each query, the one before it of the same task, cyclically; itself if there is no other."""
    order = tasks.argsort(stable=True)
    grouped = tasks[order]
    first, stop = torch.searchsorted(grouped, grouped), torch.searchsorted(grouped, grouped, right=True)
    place = torch.arange(len(tasks), device=tasks.device)
    return order[torch.where(place == first, stop, place) - 1][order.argsort()]


def cosine_distance(predicted: Tensor, target: Tensor) -> Tensor:
    """d = 1 - cos between unit latents, over the last axis."""
    return 1 - (predicted * target).sum(dim=-1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` where `mask` holds; 0 if it holds nowhere."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def class_balanced_mean(values: Tensor, success: Tensor) -> Tensor:
    """The mean of the successes' mean and the failures' mean, or the one of them that exists."""
    classes = success.any().int() + (~success).any().int()
    return (masked_mean(values, success) + masked_mean(values, ~success)) / classes.clamp(min=1)
