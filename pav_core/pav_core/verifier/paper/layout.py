"""From one recorded episode to the arrays that training reads."""

from typing import NamedTuple

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import Decision, EpisodeRecord
from pav_core.records.limits import check_size
from pav_core.verifier.paper.batch import NOWHERE
from pav_core.verifier.usable import UnusableEpisode, hold_last


class EpisodeArrays(NamedTuple):
    """The fields of `Batch` for one episode, with boundaries counted from its first."""

    terminal: Indices
    contexts: Floats
    start: Indices
    states: Floats
    chunks: Floats
    proposed: Indices
    executed: Indices
    reached: Indices


def lay_out(record: EpisodeRecord) -> EpisodeArrays:
    """Unexecuted blocks are left out, and so is one that the episode's end or a query cut short."""
    check_size("stride", stride := record.info.stride)
    decisions = sorted(record.decisions, key=lambda decision: decision.step)
    end = max([0, *record.boundaries, *(executed.step + 1 for executed in record.steps)])
    following = [*(decision.step for decision in decisions), end][1:]
    ran = [
        (query, max(0, min(query.choice.horizon, len(query.actions), stop - query.step)))
        for query, stop in zip(decisions, following, strict=True)
    ]
    if not any(steps >= stride for _, steps in ran):
        raise UnusableEpisode("hold no whole executed block", "Record with horizons of at least one block")

    seen = {one.step: one.context for one in decisions if one.context is not None}
    seen |= {one.step: one.context for one in record.boundaries.values() if one.context is not None}
    # The executor records a context at each query, and only `pav encode` adds those in between.
    # A user's own loop may have them at the queries alone, with no pictures to encode.
    between = {query.step + stride for query, steps in ran if steps > stride} | {end}
    is_encoded = between & seen.keys() or record.info.action_space.startswith("native")
    kept: list[tuple[Decision, int]] = [
        (query, steps // stride) for query, steps in ran if query.step in seen
    ]
    if not (is_encoded and any(blocks for _, blocks in kept)):
        raise UnusableEpisode(
            "lack a context after their blocks",
            "Add it with `pav encode DIR`, and --policy POLICY if the policy gives its own",
        )

    rows = {step: row for row, step in enumerate(sorted(seen))}
    longest = max(len(query.actions) for query, _ in kept)
    try:
        contexts = np.array([seen[step] for step in rows], np.float32)
        states = np.array([query.state for query, _ in kept], np.float32)
        chunks = np.array([hold_last(query.actions, longest) for query, _ in kept], np.float32)
        if not all(np.isfinite(values).all() for values in (contexts, states, chunks)):
            raise ValueError("not finite")
    except (ValueError, IndexError):
        raise UnusableEpisode(
            "hold a misshapen or non-finite context, state or chunk", "Encode or record them again"
        ) from None
    block_ends = [query.step + stride * (block + 1) for query, blocks in kept for block in range(blocks)]
    return EpisodeArrays(
        terminal=np.array([rows.get(end, NOWHERE)]),
        contexts=contexts,
        start=np.array([rows[query.step] for query, _ in kept]),
        states=states,
        chunks=chunks,
        proposed=np.array([len(query.actions) // stride for query, _ in kept]),
        executed=np.array([blocks for _, blocks in kept]),
        reached=np.array([rows.get(step, NOWHERE) for step in block_ends]),
    )
