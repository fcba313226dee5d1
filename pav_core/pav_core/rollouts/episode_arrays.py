"""One recorded episode, laid out in blocks."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import LABELLED, Boundary, Decision, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.rollouts.batch import NOWHERE


class UnusableEpisode(PavError):
    """The cause completes the words "episodes that ..."."""


@dataclass(frozen=True)
class EpisodeArrays:
    """The fields of `Batch` for one episode, with boundaries counted from its first. Contexts go apart."""

    terminal: int
    states: Floats
    steps: Indices
    start: Indices
    chunks: Floats
    proposed: Indices
    executed: Indices
    reached: Indices


def lay_out(record: EpisodeRecord) -> tuple[EpisodeArrays, Floats]:
    """The episode's arrays, and the contexts of its observed boundaries, (N, C)."""
    if record.outcome not in LABELLED:
        raise UnusableEpisode("are not labelled success or failure", "Label them with `pav label`")
    stride = record.info.stride
    decisions = sorted(record.decisions, key=lambda decision: decision.step)
    end = max([0, *record.boundaries, *(executed.step + 1 for executed in record.steps)])
    following = [*(decision.step for decision in decisions), end][1:]
    lengths = np.array(
        [max(0, min(d.choice.horizon, stop - d.step)) for d, stop in zip(decisions, following, strict=True)]
    )
    if not (lengths >= stride).any():
        raise UnusableEpisode("hold no whole executed block", "Record with horizons of at least one block")

    seen: dict[int, Decision | Boundary] = {d.step: d for d in decisions if d.context is not None}
    seen |= {step: boundary for step, boundary in record.boundaries.items() if boundary.context is not None}
    kept = [index for index, decision in enumerate(decisions) if decision.step in seen]
    queries, lengths_kept = [decisions[index] for index in kept], lengths[kept]
    # The executor records the context at each query. Only encoding adds those in between.
    between = {d.step + stride for d, length in zip(decisions, lengths, strict=True) if length > stride}
    if not (lengths_kept >= stride).any() or not (between | {end}) & seen.keys():
        raise UnusableEpisode(
            "lack the policy's context after their blocks", "Add it with `pav encode DIR --policy POLICY`"
        )

    steps = sorted(seen)
    rows = {step: row for row, step in enumerate(steps)}
    longest = max(stride, *(len(query.actions) for query in queries))
    reached = np.full((len(queries), longest // stride), NOWHERE)
    for blocks, query, length in zip(reached, queries, lengths_kept, strict=True):
        for block, done in enumerate(range(0, min(length, len(blocks) * stride), stride)):
            blocks[block] = rows.get(query.step + min(done + stride, length), NOWHERE)
    try:
        contexts = np.array([seen[step].context for step in steps], dtype=np.float32)
        states = np.array([seen[step].state for step in steps], dtype=np.float32)
        chunks = np.array([hold_last(query.actions, longest) for query in queries], dtype=np.float32)
        if not all(np.isfinite(values).all() for values in (contexts, states, chunks)):
            raise ValueError("not finite")
    except ValueError:
        raise UnusableEpisode(
            "hold a misshapen or non-finite context, state or chunk", "Encode or record them again"
        ) from None
    proposed = np.array([len(query.actions) // stride for query in queries])
    arrays = EpisodeArrays(
        terminal=rows.get(end, NOWHERE),
        states=states,
        steps=np.array(steps),
        start=np.array([rows[query.step] for query in queries]),
        chunks=chunks,
        proposed=proposed,
        executed=np.minimum(lengths_kept // stride, proposed),
        reached=reached,
    )
    return arrays, contexts


def hold_last(chunks: Floats, length: int) -> Floats:
    """(..., H, A) to (..., length, A), by repeating the last action."""
    return chunks[..., np.minimum(np.arange(length), chunks.shape[-2] - 1), :]
