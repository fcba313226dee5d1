"""Some episodes as tensors: what the losses read."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

NOWHERE = -1
"""The index of a boundary that was not observed. It indexes the last row, so always mask it."""


@dataclass(frozen=True)
class Batch:
    """E episodes with N observed boundaries, Q queries and B executed whole blocks.

    A boundary is the scene at a query, after a block or at the end. All rows go by episode and then by time.
    """

    success: Tensor
    """(E,), boolean."""
    task: Tensor
    """(E,): the task's place among the sorted names."""
    terminal: Tensor
    """(E,): the boundary at which the episode ended, or NOWHERE."""

    contexts: Tensor
    """(N, C)."""

    query_episode: Tensor
    """(Q,)."""
    start: Tensor
    """(Q,): the boundary at which the query was made."""
    states: Tensor
    """(Q, S)."""
    chunks: Tensor
    """(Q, H, A): the proposals. One shorter than the longest holds its last action."""
    proposed: Tensor
    """(Q,): whole blocks in each proposal."""
    executed: Tensor
    """(Q,): whole blocks executed. They sum to B."""

    reached: Tensor
    """(B,): the boundary at which each block ended, or NOWHERE."""

    @property
    def query_task(self) -> Tensor:
        """(Q,)."""
        return self.task[self.query_episode]

    @property
    def block_episode(self) -> Tensor:
        """(B,)."""
        return self.query_episode.repeat_interleave(self.executed)

    def sum_by_episode(self, values: Tensor) -> Tensor:
        """(B,) to (E,). A matrix product, because scattered sums on a GPU differ from run to run."""
        episodes = torch.arange(len(self.success), device=values.device)
        return (episodes[:, None] == self.block_episode).to(values.dtype) @ values

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(getattr(self, field.name).to(device) for field in fields(self)))
