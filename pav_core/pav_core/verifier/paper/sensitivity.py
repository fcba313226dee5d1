"""Does the predictor use the actions? The paper's test of Section 4.2.3, for `pav diagnose`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from pav_core.records.episode import EpisodeRecord
from pav_core.verifier.interface import Findings
from pav_core.verifier.paper.batch import NOWHERE, Batch
from pav_core.verifier.paper.losses import cosine_distance
from pav_core.verifier.paper.network import Verifier
from pav_core.verifier.paper.rollout_set import RolloutSet

SMALLEST_SWAP_GAP = 0.1


@torch.no_grad()
def action_sensitivity(
    network: Verifier, records: Iterable[EpisodeRecord], task_row: Callable[[str], int | None]
) -> Findings:
    """The mean cosine of predicted and observed latents, given the executed actions and given wrong ones."""
    rollouts, rng = RolloutSet(records), np.random.default_rng(0)
    rows = torch.tensor([task_row(task) or 0 for task in rollouts.tasks])
    cosines: dict[str, list[float]] = defaultdict(list)
    for batch in rollouts.sweep(np.arange(len(rollouts))):
        latents = network.predictor.encode(batch.contexts)
        for name, blocks, usable in _action_variants(network, batch, rng):
            predicted = network.predictor.predict_prefixes(
                latents[batch.start], blocks, batch.executed, rows[batch.query_task]
            )
            judged = usable.repeat_interleave(batch.executed) & (batch.reached != NOWHERE)
            cosines[name] += (1 - cosine_distance(predicted, latents[batch.reached]))[judged].tolist()
    means = {name: float(np.mean(values)) for name, values in cosines.items() if values}
    if "swapped" not in means or means["executed"] - means["swapped"] >= SMALLEST_SWAP_GAP:
        return Findings(cosines=means)
    warning = (
        f"Executed actions beat swapped ones by less than {SMALLEST_SWAP_GAP}, so the predictor makes "
        "little use of actions. Train for longer, or on more episodes."
    )
    return Findings(warnings=[warning], cosines=means)


def _action_variants(
    network: Verifier, batch: Batch, rng: np.random.Generator
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each variant's name, its standardised blocks, and the queries at which it can be judged, (Q,)."""
    blocks = network.predictor.blocks(batch.chunks, batch.states)
    everywhere = torch.ones_like(batch.executed, dtype=torch.bool)
    yield "executed", blocks, everywhere

    # A donor is a query of the same task in another episode. Queries go by task and then by episode, so
    # that is a draw from a range with one gap.
    task, episode = batch.query_task.numpy(), batch.query_episode.numpy()
    first, own_first = task.searchsorted(task), episode.searchsorted(episode)
    own = episode.searchsorted(episode, "right") - own_first
    others = task.searchsorted(task, "right") - first - own
    donors = first + rng.integers(np.maximum(others, 1))
    donors += own * ((donors >= own_first) & (others > 0))
    yield "swapped", blocks[donors], torch.from_numpy(others > 0)

    last_step = network.stride * batch.executed[:, None] - 1
    backwards = (last_step - torch.arange(batch.chunks.shape[1])).clamp(min=0)
    reversed_chunks = batch.chunks.take_along_dim(backwards[..., None], 1)
    yield "reversed", network.predictor.blocks(reversed_chunks, batch.states), everywhere
    yield "zero", torch.zeros_like(blocks), everywhere
