"""The paper's method written the obvious way: the baseline for speed, and a second opinion on the maths."""

import torch
from torch import Tensor
from torch.nn import functional

from pav_core.rollouts.batch import Batch
from pav_core.verifier.blueprint import HIDDEN_DIM
from pav_core.verifier.network import Verifier
from pav_core.verifier.recipes.paper_objective import PaperObjective


def plain_rollout(network: Verifier, latents: Tensor, chunks: Tensor, blocks: int) -> tuple[Tensor, Tensor]:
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


class PlainObjective(PaperObjective):
    """The same five losses from a loop over episodes, for batches in which every boundary was observed."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        network, settings = self.network, self.settings
        tasks = batch.task[batch.query_episode].tolist()
        peers = {task: [query for query, own in enumerate(tasks) if own == task] for task in set(tasks)}
        donors = torch.tensor([peers[task][peers[task].index(query) - 1] for query, task in enumerate(tasks)])
        alignment, swap, localization = [], [], []
        trajectory: dict[bool, list[Tensor]] = {}
        completion: dict[bool, list[Tensor]] = {}
        for episode, success in enumerate(batch.success.tolist()):
            queries = (batch.query_episode == episode).nonzero()[:, 0]
            rows = (batch.boundary_episode == episode).nonzero()[:, 0]
            latents = network.predictor.encode(batch.contexts[rows])
            blocks = int(batch.executed[queries].max())
            executed = batch.executed_mask[queries, :blocks]
            starts = latents[batch.start[queries] - rows[0]]
            targets = latents.detach()[batch.reached[queries, :blocks][executed] - rows[0]]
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
            ending = network.completion_head(latents[-1]).sigmoid()[0]
            completion.setdefault(success, []).append(-torch.log(ending if success else 1 - ending))
        by_block = {"alignment": alignment, "swap": swap, "localization": localization}
        by_class = {"trajectory": trajectory, "completion": completion}
        losses = {name: torch.cat(parts or [torch.zeros(1)]).mean() for name, parts in by_block.items()}
        for name, classes in by_class.items():
            losses[name] = torch.stack([torch.stack(values).mean() for values in classes.values()]).mean()
        return losses
