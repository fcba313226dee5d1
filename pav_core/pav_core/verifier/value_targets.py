"""What the value recipe's two heads are trained towards."""

from typing import NamedTuple

import torch
from torch import Tensor

from pav_core.rollouts.batch import NOWHERE, Batch


class ValueTargets(NamedTuple):
    prefix: Tensor
    """(Q, K), for Q."""
    known: Tensor
    """(Q, K): where `prefix` holds."""
    scene: Tensor
    """(Q,), for V at each query: the best Q of the chunk proposed there."""


def value_targets(
    batch: Batch,
    prefix_values: Tensor,
    scene_values: Tensor,
    discount: float,
    query_cost: float,
    trace: float,
) -> ValueTargets:
    """From the current Q of each query, (Q, K), and V of each boundary, (N,).

    Q_k's target is V at the boundary observed after block k, less the cost of the query that stopping there
    would take. Where the episode ended it is the outcome, for that block and for every longer prefix too.
    V cannot see every harm, so where a query really followed, `trace` of that query's own error is added.
    """
    blocks = torch.arange(1, batch.reached.shape[1] + 1, device=batch.reached.device)
    proposed, observed = blocks <= batch.proposed[:, None], batch.reached != NOWHERE
    ending = observed & (batch.reached == batch.terminal[batch.query_episode, None])
    ended = (ending.cumsum(dim=1) > 0) & proposed
    last = (observed * blocks).amax(dim=1)
    outcomes = batch.success[batch.query_episode] * discount**last
    targets = torch.where(
        ended, outcomes[:, None], (scene_values[batch.reached] - query_cost) * discount**blocks
    )

    # Queries come in order of time, so the one that follows is the next row.
    cut = observed & (batch.reached == batch.start.roll(-1)[:, None]) & ~ended
    errors = ((targets - prefix_values) * observed * (blocks == last[:, None])).sum(dim=1)
    carried = trace * discount**last * cut.any(dim=1)
    passed_back = torch.zeros_like(errors)
    for _ in range(int(torch.bincount(batch.query_episode).max()) - 1):
        passed_back = carried * (errors + passed_back).roll(-1)
    best = prefix_values.masked_fill(~proposed, 0).amax(dim=1)
    return ValueTargets(targets + cut * passed_back[:, None], observed | ended, best)
