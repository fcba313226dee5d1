"""The projector and action-conditioned predictor that every recipe shares (Appendix A.1)."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pav_core.verifier.blueprint import HIDDEN_DIM, LATENT_DIM, PROJECTOR_DIM, Blueprint

_SMALLEST_DEVIATION = 1e-5


class Moments(NamedTuple):
    mean: Tensor
    deviation: Tensor


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, moments: Moments) -> None:
        self.mean.copy_(moments.mean)
        self.deviation.copy_(torch.where(moments.deviation < _SMALLEST_DEVIATION, 1, moments.deviation))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


def head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """LayerNorm, Linear, GELU, Linear."""
    return nn.Sequential(
        nn.LayerNorm(inputs), nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs)
    )


def action_offsets(chunks: Tensor, states: Tensor) -> Tensor:
    """`chunks`, (B, H, A), less the joints of `states`, (B, A). The last column, the gripper, stays."""
    return chunks - functional.pad(states[:, None, :-1], (0, 1))


def _unit(vectors: Tensor) -> Tensor:
    """As `functional.normalize`, in fewer steps once compiled."""
    return vectors / torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp(min=1e-12)


class Predictor(nn.Module):
    """From a context and a chunk to the latent after each block of `stride` actions.

    With `offsets`, actions enter relative to the current joints. With `direct` nothing is predicted: each
    block is summed up from the current latent and the actions so far, as in the paper's Direct ablation.
    With `tasks`, a learned vector for each is added to every block's embedding. The paper's RoboTwin setting
    has such a lookup, and does not say where it enters.
    """

    def __init__(
        self,
        context_dim: int,
        action_dim: int,
        stride: int,
        *,
        offsets: bool = False,
        direct: bool = False,
        tasks: int = 0,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.offsets = offsets
        self.direct = direct
        self.tasks = tasks
        self.context_scale = Standardiser(context_dim)
        self.action_scale = Standardiser(action_dim)
        self.projector = head(context_dim, PROJECTOR_DIM, LATENT_DIM)
        self.action_encoder = head(stride * action_dim, LATENT_DIM, LATENT_DIM).append(nn.GELU())
        self.transition = nn.GRUCell(2 * LATENT_DIM, HIDDEN_DIM)
        self.update = head(HIDDEN_DIM, HIDDEN_DIM, LATENT_DIM)
        if tasks:
            self.task_embedding = nn.Parameter(0.3 * torch.randn(tasks, LATENT_DIM))

    def blueprint(self, heads: Literal["paper", "value"]) -> Blueprint:
        context_dim, action_dim = len(self.context_scale.mean), len(self.action_scale.mean)
        return Blueprint(heads, context_dim, action_dim, self.stride, self.offsets, self.direct, self.tasks)

    def encode(self, contexts: Tensor) -> Tensor:
        """(..., C) to unit latents, (..., 128)."""
        return _unit(self.projector(self.context_scale(contexts)))

    def blocks(self, chunks: Tensor, states: Tensor | None = None) -> Tensor:
        """(B, H, A) to standardised blocks, (B, H // stride, stride A). Leftover actions form no block."""
        if self.offsets:
            if states is None:
                raise ValueError("this verifier reads actions as offsets, so it needs the state")
            chunks = action_offsets(chunks, states)
        count = chunks.shape[1] // self.stride
        actions = self.action_scale(chunks[:, : count * self.stride])
        return actions.reshape(len(chunks), count, -1)

    def rollout(
        self, latents: Tensor, blocks: Tensor, lengths: Tensor | None = None, tasks: Tensor | None = None
    ) -> Tensor:
        """From `latents`, (B, 128), the prediction after each of `blocks`: (B, K, 128).

        `lengths`, (B,), spares the work for all later blocks of each row, whose predictions are then zero.
        `tasks`, (B,), are rows of the task embedding, if there is one.
        """
        embedded = self._embed(tasks)
        if lengths is None:
            by_block = None if embedded is None else embedded.repeat(blocks.shape[1], 1)
            gates = self._action_gates(blocks.transpose(0, 1).flatten(0, 1), by_block).split(len(latents))
            return self._advance(latents, gates).view(-1, len(latents), LATENT_DIM).transpose(0, 1)
        # Longest first, so that the rows still running at each block are the leading ones.
        order = lengths.argsort(descending=True, stable=True)
        running = torch.arange(blocks.shape[1], device=blocks.device)[:, None] < lengths[order]
        block, rank = running.nonzero(as_tuple=True)
        counts = [count for count in running.sum(dim=1).tolist() if count] or [0]
        by_block = None if embedded is None else embedded[order[rank]]
        gates = self._action_gates(blocks[order[rank], block], by_block).split(counts)
        predictions = self._advance(latents[order], gates)
        return latents.new_zeros(*blocks.shape[:2], LATENT_DIM).index_put((order[rank], block), predictions)

    def forward(
        self, contexts: Tensor, chunks: Tensor, states: Tensor | None = None, tasks: Tensor | None = None
    ) -> Tensor:
        """(B, C), (B, H, A) and (B, A) to predicted latents, (B, K, 128)."""
        return self.rollout(self.encode(contexts), self.blocks(chunks, states), tasks=tasks)

    def _embed(self, tasks: Tensor | None) -> Tensor | None:
        if not self.tasks:
            return None
        if tasks is None:
            raise ValueError("this verifier has a task embedding, so it needs the task")
        return functional.embedding(tasks, self.task_embedding)

    def _action_gates(self, blocks: Tensor, tasks: Tensor | None) -> Tensor:
        """The actions' share of the GRU's gates. It depends on no prediction, so all blocks go at once."""
        cell = self.transition
        embeddings = self.action_encoder(blocks) if tasks is None else self.action_encoder(blocks) + tasks
        return functional.linear(embeddings, cell.weight_ih[:, LATENT_DIM:], cell.bias_ih)

    def _advance(self, latent: Tensor, action_gates: Sequence[Tensor]) -> Tensor:
        """`transition` on [latent, action embedding], then the residual update, block after block."""
        cell = self.transition
        latent_weight = cell.weight_ih[:, :LATENT_DIM].T
        hidden = latent.new_zeros(len(latent), HIDDEN_DIM)
        sizes = [2 * HIDDEN_DIM, HIDDEN_DIM]
        outputs = []
        for gates in action_gates:
            if len(gates) < len(latent):
                latent, hidden = latent[: len(gates)], hidden[: len(gates)]
            input_gates, input_new = torch.addmm(gates, latent, latent_weight).split(sizes, dim=1)
            hidden_gates, hidden_new = functional.linear(hidden, cell.weight_hh, cell.bias_hh).split(sizes, 1)
            reset, keep = torch.sigmoid(input_gates + hidden_gates).split([HIDDEN_DIM, HIDDEN_DIM], dim=1)
            new = torch.tanh(input_new + reset * hidden_new)
            hidden = new + keep * (hidden - new)
            change = self.update(hidden)
            if not self.direct:
                latent = _unit(latent + change)
            outputs.append(change if self.direct else latent)
        return torch.cat(outputs)
