"""The paper's network, and what any recipe's network offers."""

import torch
from torch import Tensor, nn

from pav_core.records.episode import STRIDE
from pav_core.verifier.predictor import HIDDEN_DIM, LATENT_DIM, Predictor, head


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

    def outputs(self, contexts: Tensor, chunks: Tensor, states: Tensor | None) -> Tensor:
        """(B, C), (B, H, A) and (B, A) to (B, K, ...), with K = H // stride. `Scorer` traces this."""
        raise NotImplementedError

    def forward(self, context: Tensor, chunk: Tensor, state: Tensor | None = None) -> Tensor:
        """The output for each whole block of `chunk`: (K, ...) for one query, or (B, K, ...) for a batch.

        A chunk shorter than the stride is one block, filled by holding its last action.
        """
        if context.ndim == 1:
            return self(context[None], chunk[None], None if state is None else state[None])[0]
        if (missing := self.stride - chunk.shape[1]) > 0:
            chunk = torch.cat([chunk, chunk[:, -1:].expand(-1, missing, -1)], dim=1)
        return self.outputs(context, chunk, state)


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
    ) -> None:
        super().__init__(context_dim, action_dim, stride)
        self.predictor = Predictor(context_dim, action_dim, stride, offsets=offsets, direct=direct)
        self.local_verifier = head(LATENT_DIM, HIDDEN_DIM, 1)
        self.completion_head = head(LATENT_DIM, LATENT_DIM, 1)

    def outputs(self, contexts: Tensor, chunks: Tensor, states: Tensor | None) -> Tensor:
        return self.local_verifier(self.predictor(contexts, chunks, states)).squeeze(-1).sigmoid()
