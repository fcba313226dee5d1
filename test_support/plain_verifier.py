"""The paper's method written the obvious way: a second opinion on the arithmetic."""

import torch
from torch.nn import functional

from pav_core.verifier.paper.architecture import HIDDEN_DIM


def plain_rollout(network, latents, chunks, blocks):
    """Predictions, (B, blocks, 128), and q, (B, blocks), with each module called once a block."""
    predictor, stride = network.predictor, network.stride
    actions = predictor.action_scale(chunks)
    hidden = latents.new_zeros(len(latents), HIDDEN_DIM)
    predictions, q = [], []
    for block in range(blocks):
        embedding = predictor.action_encoder(actions[:, block * stride : (block + 1) * stride].flatten(1))
        hidden = predictor.transition(torch.cat([latents, embedding], dim=1), hidden)
        latents = functional.normalize(latents + predictor.update(hidden), dim=1)
        predictions.append(latents)
        q.append(network.local_verifier(latents).sigmoid())
    return torch.stack(predictions, dim=1), torch.cat(q, dim=1)


def plain_losses(network, batch, settings):
    """The five losses from a loop over episodes, for batches in which every boundary was observed."""
    tasks = batch.task[batch.query_episode].tolist()
    peers = {task: [query for query, own in enumerate(tasks) if own == task] for task in set(tasks)}
    donors = torch.tensor([peers[task][peers[task].index(query) - 1] for query, task in enumerate(tasks)])
    alignment, swap, localization = [], [], []
    trajectory, completion = {}, {}
    latents = network.predictor.encode(batch.contexts)
    for episode, success in enumerate(batch.success.tolist()):
        queries = (batch.query_episode == episode).nonzero()[:, 0]
        blocks = int(batch.executed[queries].max())
        executed = torch.arange(blocks) < batch.executed[queries, None]
        starts = latents[batch.start[queries]]
        targets = latents.detach()[batch.reached[batch.block_episode == episode]]
        predicted, q = plain_rollout(network, starts, batch.chunks[queries], blocks)
        distance = 1 - functional.cosine_similarity(predicted[executed], targets)
        alignment.append(distance)
        if len(peers[int(batch.task[episode])]) > 1:
            swapped, _ = plain_rollout(network, starts, batch.chunks[donors[queries]], blocks)
            swapped_distance = 1 - functional.cosine_similarity(swapped[executed], targets)
            swap.append((settings.swap_margin + distance - swapped_distance).relu())
        q = q[executed]
        if success:
            loss = functional.binary_cross_entropy(q, torch.full_like(q, settings.success_target))
        else:
            loss = -torch.log(1 - q.prod())
            localization.append(1 - q)
        trajectory.setdefault(success, []).append(loss)
        ending = network.completion_head(latents[batch.terminal[episode]]).sigmoid()[0]
        completion.setdefault(success, []).append(-torch.log(ending if success else 1 - ending))
    by_block = {"alignment": alignment, "swap": swap, "localization": localization}
    by_class = {"trajectory": trajectory, "completion": completion}
    losses = {name: torch.cat(parts or [torch.zeros(1)]).mean() for name, parts in by_block.items()}
    for name, classes in by_class.items():
        losses[name] = torch.stack([torch.stack(values).mean() for values in classes.values()]).mean()
    return losses
