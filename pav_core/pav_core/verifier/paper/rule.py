"""The paper's prefix score and selection rule (Appendix A.3)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pav_core.records.arrays import Floats
from pav_core.records.episode import STRIDE


def prefix_scores(q: ArrayLike, *, eta: float = 0.5) -> Floats:
    """S_k = (q_1 ... q_k) ** (1 / k ** eta) for local validities `q`, (..., K), clipped to [1e-12, 1]."""
    validity = np.asarray(q, dtype=np.float64)
    if validity.ndim == 0 or validity.shape[-1] == 0:
        raise ValueError("q must hold one validity for each of at least one block")
    if not np.isfinite(validity).all():
        raise ValueError("q holds a value that is not finite")
    if not 0 <= eta <= 1:
        raise ValueError(f"eta is {eta}, but must lie in [0, 1]")
    blocks = np.arange(1, validity.shape[-1] + 1)
    return np.exp(np.cumsum(np.log(np.clip(validity, 1e-12, 1)), axis=-1) / blocks**eta)


def select_horizon(q: ArrayLike, *, stride: int = STRIDE, beta: float = 0.9, eta: float = 0.5) -> int:
    """Control steps to execute: every block before the first score below `beta`, and at least one."""
    if stride < 1:
        raise ValueError(f"stride is {stride}, but must be at least 1")
    if not 0 <= beta <= 1:
        raise ValueError(f"beta is {beta}, but must lie in [0, 1]")
    scores = prefix_scores(q, eta=eta)
    if scores.ndim != 1:
        raise ValueError(f"q has shape {scores.shape}, but must hold the blocks of one chunk")
    return stride * max(1, int(np.logical_and.accumulate(scores >= beta).sum()))


def spanning_betas(outputs: Sequence[ArrayLike], *, eta: float = 0.5, count: int = 60) -> list[float]:
    """Falling values of beta, with which the mean horizon on `outputs` grows from one block to all of them.

    Block k > 1 runs if beta is at most min(S_1 ... S_k). So the mean number of blocks is 1 plus the number of
    those minima, per chunk, that reach beta, and their quantiles give any mean. The means grow by a constant
    factor. A verifier's scores may lie anywhere in (0, 1), so no fixed list of values does this.
    """
    minima = [np.minimum.accumulate(prefix_scores(q, eta=eta))[1:] for q in outputs]
    if not (further := sum(map(len, minima))):
        return []
    shares = (np.geomspace(1, 1 + further / len(minima), count) - 1) * len(minima) / further
    betas = np.quantile(np.concatenate(minima), (1 - shares).clip(0, 1))
    return list(dict.fromkeys(float(f"{beta:.6g}") for beta in betas))
