"""A VLA in miniature: a prefix of camera, word and state tokens, and an action expert.

This is what is trained, and `export` turns it into the graphs that the policy runs. The benchmarks are
frozen down to the last bit, since a last bit can change an episode, so keep the order of the arithmetic.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pav_core.plugins.franka.builtin.inputs import (
    PADDING,
    PIXELS,
    PROMPT_LENGTH,
    PROPRIOCEPTION,
    VOCABULARY_SIZE,
)
from pav_core.plugins.franka.builtin.sizes import (
    ACTION_DIM,
    CHUNK_LENGTH,
    CONTEXT_DIM,
    EXPERT_HEADS,
    EXPERT_WIDTH,
    KEYPOINTS,
    LAYERS,
    PREFIX_HEADS,
    PREFIX_WIDTH,
)
from pav_core.records.observation import CAMERAS

LANDMARK_DIM = 6


class Condition(NamedTuple):
    """What the action expert takes from the context, once a query."""

    tokens: Tensor
    """(B, H, 64)."""
    draft: Tensor
    """(B, H, 8): a first guess at the normalised chunk, which the expert corrects."""


class _Block(nn.Module):
    """A pre-norm transformer layer that also returns its attention, (B, heads, T, T)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self._heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, padding: Tensor | None = None) -> tuple[Tensor, Tensor]:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        logits = query @ key.transpose(2, 3) * query.shape[-1] ** -0.5
        if padding is not None:
            logits = logits.masked_fill(padding[:, None, None], -torch.inf)
        attention = logits.softmax(dim=-1)
        tokens = tokens + self.out((attention @ value).transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens), attention


class _CameraEncoder(nn.Module):
    """Convolutions, then a spatial softmax: each keypoint's place, and how sharply it is seen."""

    grid: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            nn.Conv2d(3, 32, 4, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, KEYPOINTS, 1),
        )
        axis = torch.linspace(-2, 2, PIXELS // 4)
        self.register_buffer("grid", torch.cartesian_prod(axis, axis), persistent=False)
        self.token = nn.Linear(3 * KEYPOINTS, PREFIX_WIDTH)

    def forward(self, image: Tensor) -> Tensor:
        heat = 4 * self.maps(image).flatten(2)
        places = heat.softmax(dim=-1) @ self.grid
        sharpness = (heat.logsumexp(dim=-1) - heat.mean(dim=-1)).log()
        token: Tensor = self.token(torch.cat([places.flatten(1), sharpness - 2], dim=-1))
        return token


class FlowNetwork(nn.Module):
    state_mean: Tensor
    state_scale: Tensor
    action_scale: Tensor
    """(H, 8): the unit of a normalised chunk, which holds offsets from the joints and a half-open hand."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("state_mean", torch.zeros(PROPRIOCEPTION))
        self.register_buffer("state_scale", torch.ones(PROPRIOCEPTION))
        self.register_buffer("action_scale", torch.ones(CHUNK_LENGTH, ACTION_DIM))
        self.cameras = nn.ModuleList(_CameraEncoder() for _ in CAMERAS)
        self.words = nn.Embedding(VOCABULARY_SIZE, PREFIX_WIDTH)
        self.word_places = nn.Parameter(0.1 * torch.randn(PROMPT_LENGTH, PREFIX_WIDTH))
        self.state = nn.Linear(PROPRIOCEPTION, PREFIX_WIDTH)
        self.prefix = nn.ModuleList(_Block(PREFIX_WIDTH, PREFIX_HEADS) for _ in range(LAYERS))
        self.prefix_norm = nn.LayerNorm(PREFIX_WIDTH)
        self.landmarks = nn.Linear(CONTEXT_DIM, LANDMARK_DIM)
        self.trunk = nn.Sequential(
            nn.Linear(CONTEXT_DIM, 384),
            nn.SiLU(),
            nn.Linear(384, 384),
            nn.SiLU(),
            nn.Linear(384, 384),
            nn.SiLU(),
        )
        self.summary = nn.Linear(384, EXPERT_WIDTH)
        self.draft = nn.Linear(384, CHUNK_LENGTH * ACTION_DIM)
        self.action_places = nn.Parameter(_sinusoids(CHUNK_LENGTH, EXPERT_WIDTH))
        self.actions_in = nn.Linear(2 * ACTION_DIM + 1, EXPERT_WIDTH)
        self.expert = nn.ModuleList(_Block(EXPERT_WIDTH, EXPERT_HEADS) for _ in range(LAYERS))
        self.actions_out = nn.Linear(EXPERT_WIDTH, ACTION_DIM)

    def context(self, thumbnails: Tensor, prompt: Tensor, proprioception: Tensor) -> Tensor:
        """(B, 3, 56, 56, 3) bytes, (B, 8) words and (B, 11) -> the pooled prefix, (B, 392)."""
        images = thumbnails.transpose(0, 1).contiguous().permute(0, 1, 4, 2, 3) / 64 - 2
        seen = torch.stack([camera(image) for camera, image in zip(self.cameras, images, strict=True)], dim=1)
        state = (proprioception - self.state_mean) / self.state_scale
        tokens = torch.cat([seen, self.words(prompt) + self.word_places, self.state(state)[:, None]], dim=1)
        padding = nn.functional.pad(prompt == PADDING, (len(CAMERAS), 1))
        for block in self.prefix:
            tokens, _ = block(tokens, padding)
        # As `pool_prefix`, but with masks: an exported graph cannot loop over the runs of real tokens.
        hidden, padding = self.prefix_norm(tokens), padding[..., None]
        mean = hidden.masked_fill(padding, 0).sum(dim=1) / (~padding).float().sum(dim=1)
        maximum = hidden.masked_fill(padding, -torch.inf).amax(dim=1)
        return torch.cat([mean, maximum, hidden[:, -1], state[:, :ACTION_DIM]], dim=1)

    def condition(self, context: Tensor) -> Condition:
        features = self.trunk(context)
        draft = self.draft(features).unflatten(-1, (CHUNK_LENGTH, ACTION_DIM))
        return Condition(self.summary(features)[:, None] + self.action_places, draft)

    def denoise(self, condition: Condition, noisy: Tensor, time: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The clean chunk behind `noisy`, (B, H, 8), at `time`, (B, 1, 1), where 1 is pure noise.

        Also each layer's attention between the actions, (B, heads, H, H).
        """
        draft = condition.draft.expand_as(noisy)
        given = [draft, noisy - (1 - time) * draft, time.expand(-1, CHUNK_LENGTH, 1)]
        tokens = condition.tokens + self.actions_in(torch.cat(given, dim=-1))
        attentions = []
        for block in self.expert:
            tokens, attention = block(tokens)
            attentions.append(attention)
        return draft + self.actions_out(tokens), attentions


def _sinusoids(length: int, width: int) -> Tensor:
    phases = torch.arange(length)[:, None] * torch.logspace(0, -2, width // 2)
    return torch.cat([phases.sin(), phases.cos()], dim=-1)
