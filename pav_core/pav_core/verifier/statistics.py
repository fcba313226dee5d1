"""The statistics that standardise a network's inputs."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pav_core.rollouts.batch import Batch
from pav_core.verifier.network import Network
from pav_core.verifier.predictor import Moments, action_offsets


class _Sums:
    def __init__(self, width: int) -> None:
        self._count = 0
        self._sums = torch.zeros(2, width, dtype=torch.float64)

    def add(self, rows: Tensor) -> None:
        rows = rows.double()
        self._count += len(rows)
        self._sums[0] += rows.sum(dim=0)
        self._sums[1] += rows.square().sum(dim=0)

    def moments(self) -> Moments:
        mean, mean_square = self._sums / self._count
        return Moments(mean, (mean_square - mean.square()).clamp(min=0).sqrt())


def fit_statistics(network: Network, batches: Iterable[Batch]) -> None:
    """Fit each predictor to the contexts of all boundaries, and to each dimension of the proposed actions."""
    contexts = _Sums(network.context_dim)
    actions = {predictor.offsets: _Sums(network.action_dim) for predictor in network.predictors}
    for batch in batches:
        contexts.add(batch.contexts)
        proposed = torch.arange(batch.chunks.shape[1]) < network.stride * batch.proposed[:, None]
        for offsets, sums in actions.items():
            chunks = action_offsets(batch.chunks, batch.states[batch.start]) if offsets else batch.chunks
            sums.add(chunks[proposed])
    for predictor in network.predictors:
        predictor.context_scale.fit(contexts.moments())
        predictor.action_scale.fit(actions[predictor.offsets].moments())
