"""The policy context of the paper's Appendix A.1."""

from typing import Any, TypeVar

import numpy as np
import torch

A = TypeVar("A", torch.Tensor, np.ndarray[Any, Any])


def pool_prefix(hidden: A, mask: A, state: A) -> A:
    """Masked mean, masked maximum, last valid token and state, joined: (..., 3 W + S), in float32.

    `hidden` is (..., T, W), `mask` (..., T) and true for real tokens, `state` (..., S). The mask may have
    holes, as an absent camera leaves them. Tensors give a tensor, and NumPy arrays an array.
    """
    tokens = torch.as_tensor(hidden).float()
    valid = torch.as_tensor(mask, device=tokens.device).bool()
    if valid.shape != tokens.shape[:-1]:
        raise ValueError(f"mask has shape {tuple(valid.shape)}, but hidden has {tuple(tokens.shape)}")
    if not valid.any(dim=-1).all():
        raise ValueError("mask has no true entry, so there is no token to pool")
    rows = map(_pool, tokens.reshape(-1, *tokens.shape[-2:]), valid.reshape(-1, valid.shape[-1]))
    pooled = torch.stack(list(rows)).reshape(*tokens.shape[:-2], -1)
    context = torch.cat([pooled, torch.as_tensor(state).to(pooled)], dim=-1)
    return context if isinstance(hidden, torch.Tensor) else context.numpy()


def _pool(tokens: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """Run by run of real tokens, since masking would copy all of them twice."""
    edges = np.flatnonzero(np.diff(valid.cpu().numpy(), prepend=False, append=False))
    runs = [tokens[start:stop] for start, stop in edges.reshape(-1, 2)]
    total = torch.stack([run.sum(dim=0) for run in runs]).sum(dim=0)
    maximum = torch.stack([run.amax(dim=0) for run in runs]).amax(dim=0)
    return torch.cat([total / sum(map(len, runs)), maximum, runs[-1][-1]])
