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
    padding = ~valid[..., None]
    mean = tokens.masked_fill(padding, 0).sum(dim=-2) / valid.sum(dim=-1, keepdim=True)
    maximum = tokens.masked_fill(padding, -torch.inf).amax(dim=-2)
    last_index = (valid * torch.arange(valid.shape[-1], device=valid.device)).amax(dim=-1)
    last = tokens.gather(-2, last_index[..., None, None].expand_as(tokens[..., :1, :])).squeeze(-2)
    context = torch.cat([mean, maximum, last, torch.as_tensor(state).to(tokens)], dim=-1)
    return context if isinstance(hidden, torch.Tensor) else context.numpy()
