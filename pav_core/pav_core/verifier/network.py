"""The paper's network, and what any recipe's network offers."""

import torch
from torch import Tensor, nn

from pav_core.records.episode import STRIDE
from pav_core.verifier.blueprint import HIDDEN_DIM, LATENT_DIM, Blueprint
from pav_core.verifier.predictor import Predictor, head


class Network(nn.Module):
    """One or more `Predictor`s with heads. A recipe defines `outputs`."""

    def __init__(self, context_dim: int, action_dim: int, stride: int) -> None:
        super().__init__()
        if min(context_dim, action_dim, stride) < 1:
            raise ValueError(f"sizes must be at least 1, not {context_dim}, {action_dim} and {stride}")
        self.context_dim = context_dim
        self.action_dim = action_dim
        self.stride = stride

    @property
    def predictors(self) -> list[Predictor]:
        return [module for module in self.modules() if isinstance(module, Predictor)]

    @property
    def blueprint(self) -> Blueprint | None:
        """For PAV's own networks, which `Scorer` then need not export."""
        return None

    def outputs(self, contexts: Tensor, chunks: Tensor, states: Tensor | None) -> Tensor:
        """(B, C), (B, H, A) and (B, A) to (B, K, ...), with K = H // stride."""
        raise NotImplementedError

    def forward(
        self, context: Tensor, chunk: Tensor, state: Tensor | None = None, task: Tensor | None = None
    ) -> Tensor:
        """The output for each whole block of `chunk`: (K, ...) for one query, or (B, K, ...) for a batch.

        A chunk shorter than the stride is one block, filled by holding its last action. `task` is the
        row of the task embedding, for a network that has one.
        """
        if context.ndim == 1:
            return self(*(None if one is None else one[None] for one in (context, chunk, state, task)))[0]
        if (missing := self.stride - chunk.shape[1]) > 0:
            chunk = torch.cat([chunk, chunk[:, -1:].expand(-1, missing, -1)], dim=1)
        return self.outputs(context, chunk, state, *(() if task is None else (task,)))


class Verifier(Network):
    """The paper's verifier. Its output is the local validity q of each block, in (0, 1)."""

    def __init__(
        self,
        context_dim: int = 6176,
        action_dim: int = 7,
        stride: int = STRIDE,
        *,
        offsets: bool = False,
        direct: bool = False,
        tasks: int = 0,
    ) -> None:
        super().__init__(context_dim, action_dim, stride)
        self.predictor = Predictor(
            context_dim, action_dim, stride, offsets=offsets, direct=direct, tasks=tasks
        )
        self.local_verifier = head(LATENT_DIM, HIDDEN_DIM, 1)
        self.completion_head = head(LATENT_DIM, LATENT_DIM, 1)

    @property
    def blueprint(self) -> Blueprint | None:
        return self.predictor.blueprint("paper") if type(self) is Verifier else None

    def outputs(
        self, contexts: Tensor, chunks: Tensor, states: Tensor | None, tasks: Tensor | None = None
    ) -> Tensor:
        return self.local_verifier(self.predictor(contexts, chunks, states, tasks)).squeeze(-1).sigmoid()
