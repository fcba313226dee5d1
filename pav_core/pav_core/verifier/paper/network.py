"""The paper's network in torch (Appendix A.1): the forward pass that is trained."""

from pav_core.records.episode import STRIDE
from pav_core.records.extras import needs_extra
from pav_core.verifier.paper.architecture import HIDDEN_DIM, LATENT_DIM, PROJECTOR_DIM, Architecture, Weights

with needs_extra("paper"):
    import torch
    from torch import Tensor, nn
    from torch.nn import functional


def head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(inputs), nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs)
    )


class Standardiser(nn.Module):
    """Subtracts the training set's mean, and divides by its standard deviation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class Predictor(nn.Module):
    """The paper's f: from a context and a chunk to the latent after each block of `stride` actions."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = sizes = architecture
        self.context_scale = Standardiser(sizes.context_dim)
        self.action_scale = Standardiser(sizes.action_dim)
        self.projector = head(sizes.context_dim, PROJECTOR_DIM, LATENT_DIM)
        self.action_encoder = head(sizes.stride * sizes.action_dim, LATENT_DIM, LATENT_DIM).append(nn.GELU())
        self.transition = nn.GRUCell(2 * LATENT_DIM, HIDDEN_DIM)
        self.update = head(HIDDEN_DIM, HIDDEN_DIM, LATENT_DIM)
        if sizes.tasks:
            # The paper's RoboTwin setting has this lookup, and does not say where it enters.
            self.task_embedding = nn.Parameter(0.3 * torch.randn(sizes.tasks, LATENT_DIM))

    def encode(self, contexts: Tensor) -> Tensor:
        """(..., C) to unit latents, (..., 128)."""
        return functional.normalize(self.projector(self.context_scale(contexts)), dim=-1)

    def actions(self, chunks: Tensor, states: Tensor | None) -> Tensor:
        """`chunks`, (B, H, A), or their offsets from the joints in `states`, (B, A). The gripper stays."""
        if not self.architecture.offsets:
            return chunks
        if states is None:
            raise ValueError("this verifier reads actions as offsets, so it needs the state")
        return chunks - functional.pad(states[:, None, :-1], (0, 1))

    def blocks(self, chunks: Tensor, states: Tensor | None = None) -> Tensor:
        """(B, H, A) to standardised blocks, (B, H // stride, stride A). Leftover actions form no block."""
        count = chunks.shape[1] // self.architecture.stride
        actions = self.actions(chunks[:, : count * self.architecture.stride], states)
        blocks: Tensor = self.action_scale(actions).reshape(len(chunks), count, -1)
        return blocks

    def forward(self, latents: Tensor, blocks: Tensor, tasks: Tensor | None = None) -> Tensor:
        """From `latents`, (B, 128), the prediction after each of `blocks`, (B, K, stride A): (B, K, 128)."""
        embeddings = self._embed(blocks.transpose(0, 1), tasks)
        return torch.stack(self._advance(latents, embeddings.unbind()), dim=1)

    def predict_prefixes(self, latents: Tensor, blocks: Tensor, lengths: Tensor, tasks: Tensor) -> Tensor:
        """As `forward`, for only the first `lengths`, (B,), blocks of each row: (sum of lengths, 128).

        Training needs the executed blocks alone, which are about half.
        """
        # Longest first, so that the rows which still run at any block are the leading ones.
        order = lengths.argsort(descending=True, stable=True)
        running = torch.arange(blocks.shape[1], device=blocks.device)[:, None] < lengths[order]
        block, rank = running.nonzero(as_tuple=True)
        row = order[rank]
        counts = [count for count in running.sum(dim=1).tolist() if count] or [0]
        embeddings = self._embed(blocks[row, block], tasks[row]).split(counts)
        predictions = torch.cat(self._advance(latents.index_select(0, order), embeddings))
        return predictions.index_select(0, (row * blocks.shape[1] + block).argsort())

    def _embed(self, blocks: Tensor, tasks: Tensor | None) -> Tensor:
        embeddings: Tensor = self.action_encoder(blocks)
        if not self.architecture.tasks:
            return embeddings
        if tasks is None:
            raise ValueError("this verifier has a task embedding, so it needs the task")
        return embeddings + functional.embedding(tasks, self.task_embedding)

    def _advance(self, latent: Tensor, embeddings: tuple[Tensor, ...]) -> list[Tensor]:
        """The recurrence, without teacher forcing. A block with fewer rows continues the leading ones."""
        hidden = latent.new_zeros(len(latent), HIDDEN_DIM)
        outputs = []
        for embedding in embeddings:
            latent, hidden = latent[: len(embedding)], hidden[: len(embedding)]
            hidden = self.transition(torch.cat([latent, embedding], dim=1), hidden)
            if self.architecture.direct:
                outputs.append(self.update(hidden))
            else:
                latent = functional.normalize(latent + self.update(hidden), dim=1)
                outputs.append(latent)
        return outputs


class Verifier(nn.Module):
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
        """`Architecture` explains the arguments."""
        super().__init__()
        if min(context_dim, action_dim, stride) < 1:
            raise ValueError(f"sizes must be at least 1, not {context_dim}, {action_dim} and {stride}")
        self.context_dim, self.action_dim, self.stride = context_dim, action_dim, stride
        self.architecture = Architecture(context_dim, action_dim, stride, offsets, direct, tasks)
        self.predictor = Predictor(self.architecture)
        self.local_verifier = head(LATENT_DIM, HIDDEN_DIM, 1)
        self.completion_head = head(LATENT_DIM, LATENT_DIM, 1)

    @classmethod
    def build(cls, architecture: Architecture, weights: Weights | None = None) -> "Verifier":
        """With random weights, unless some are given."""
        network = cls(**vars(architecture))
        if weights:
            network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        return network

    def weights(self) -> Weights:
        """A copy, as NumPy arrays."""
        return {name: values.float().cpu().numpy().copy() for name, values in self.state_dict().items()}

    def forward(
        self, context: Tensor, chunk: Tensor, state: Tensor | None = None, task: Tensor | None = None
    ) -> Tensor:
        """q for each whole block: (K,) from (C,) and (H, A), or (B, K) from a batch of them.

        A chunk shorter than the stride is one block, filled by holding its last action. Only a network that
        reads offsets needs `state`, and only one with a task embedding needs the `task`'s row in it.
        """
        if context.ndim == 1:
            return self.forward(
                context[None], chunk[None], *(one if one is None else one[None] for one in (state, task))
            )[0]
        if (missing := self.stride - chunk.shape[1]) > 0:
            chunk = torch.cat([chunk, chunk[:, -1:].expand(-1, missing, -1)], dim=1)
        predicted = self.predictor(self.predictor.encode(context), self.predictor.blocks(chunk, state), task)
        q: Tensor = self.local_verifier(predicted).squeeze(-1).sigmoid()
        return q
