"""Some episodes as tensors: what a recipe trains on."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

NOWHERE = -1
"""The index of a boundary or query that was not recorded. It indexes the last row, so always mask it."""


@dataclass(frozen=True)
class Batch:
    """E episodes, with N observed boundaries and Q queries, each in order of episode and then of time."""

    success: Tensor
    """(E,), boolean."""
    task: Tensor
    """(E,): equal for episodes of the same task."""
    terminal: Tensor
    """(E,): the boundary at which the episode ended, or NOWHERE."""

    contexts: Tensor
    """(N, C)."""
    states: Tensor
    """(N, S)."""
    steps: Tensor
    """(N,): actions executed before each boundary."""
    boundary_episode: Tensor
    """(N,)."""

    query_episode: Tensor
    """(Q,)."""
    start: Tensor
    """(Q,): the boundary at which the query was made."""
    chunks: Tensor
    """(Q, H, A): the whole proposals. One shorter than the longest holds its last action."""
    proposed: Tensor
    """(Q,): whole blocks in each proposal, at most K = H // stride."""
    executed: Tensor
    """(Q,): whole blocks executed."""
    reached: Tensor
    """(Q, K): the boundary at which each block ended, or NOWHERE. A block that was cut short by the end of
    the episode or by the next query has one too, although `executed` does not count it."""

    @property
    def executed_mask(self) -> Tensor:
        """(Q, K): the whole blocks that were executed."""
        return torch.arange(self.reached.shape[1], device=self.reached.device) < self.executed[:, None]

    @property
    def observed_mask(self) -> Tensor:
        """(Q, K): the executed whole blocks whose result was observed."""
        return self.executed_mask & (self.reached != NOWHERE)

    def sum_by_episode(self, values: Tensor) -> Tensor:
        """(Q,) to (E,). A matrix product, because scattered sums on a GPU differ from run to run."""
        episodes = torch.arange(len(self.success), device=values.device)
        return (episodes[:, None] == self.query_episode).to(values.dtype) @ values

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(getattr(self, field.name).to(device) for field in fields(self)))
