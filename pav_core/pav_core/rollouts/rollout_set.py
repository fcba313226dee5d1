"""Labelled episodes, ready for batching, with their contexts in a memory-mapped cache."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import LABELLED, Boundary, Decision, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.limits import (
    MAX_ACTION_DIM,
    MAX_CONTEXT_DIM,
    MAX_STATE_DIM,
    MAX_TRAINING_CHUNK_LENGTH,
    check_size,
)
from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.verifier.mixture import check_mixture
from pav_core.verifier.usable import UnusableEpisode, hold_last, initial_state, usable

_SWEEP_EPISODES = 32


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


class RolloutSet:
    """Episodes of one policy, in an order that does not depend on the order in which they came.

    `records` are read once, one at a time. Contexts go to a nameless file in `cache_folder`, by default the
    system's temporary folder, which disappears with the set.
    """

    def __init__(self, records: Iterable[EpisodeRecord], cache_folder: Path | None = None) -> None:
        self._cache = tempfile.TemporaryFile(dir=cache_folder)  # noqa: SIM115 (lives as long as the set)
        weakref.finalize(self, self._cache.close)
        self._shared: dict[str, int] = {}
        self._cached_rows = 0
        read = sorted(self._read(records), key=lambda episode: _identity(episode[0]))
        self._cache.flush()
        self.infos = [info for info, *_ in read]
        self.success = np.array([success for _, success, _, _ in read])
        self._cache_row = np.array([row for _, _, row, _ in read])
        episodes = [arrays for *_, arrays in read]
        self.stride = self.infos[0].stride
        self.context_dim = self._shared["context width"]
        self.action_dim = self._shared["action width"]
        native = any(info.action_space.startswith("native") for info in self.infos)
        self.joint_targets = not native and self._shared["state width"] == self.action_dim
        self.policy_fingerprint = max(info.policy_fingerprint for info in self.infos)
        self.context_source = self.infos[0].context_source
        self.chunk_length = max(episode.chunks.shape[1] for episode in episodes)
        self._index(episodes)

    def __len__(self) -> int:
        return len(self.infos)

    def batch(self, episodes: Indices) -> Batch:
        """The episodes at these places in `infos`. One may come more than once."""
        boundary_episode, boundary = _expand(self._boundary_counts[episodes])
        query_episode, query = _expand(self._query_counts[episodes])
        boundaries = self._first_boundary[episodes][boundary_episode] + boundary
        queries = self._first_query[episodes][query_episode] + query
        first = _starts(self._boundary_counts[episodes])
        # Mapped anew each time: the pages of a mapping that stays open would add up to the whole file.
        cache = np.memmap(self._cache, np.float32, "r", shape=(self._cached_rows, self.context_dim))
        arrays = {
            "success": self.success[episodes],
            "task": self._task[episodes],
            "terminal": _shift(self._terminal[episodes], first),
            "contexts": cache[self._cache_row[episodes][boundary_episode] + boundary],
            "states": self._states[boundaries],
            "steps": self._steps[boundaries],
            "boundary_episode": boundary_episode,
            "query_episode": query_episode,
            "start": self._start[queries] + first[query_episode],
            "chunks": self._chunks[queries],
            "proposed": self._proposed[queries],
            "executed": self._executed[queries],
            "reached": _shift(self._reached[queries], first[query_episode, None]),
        }
        return Batch(**{name: torch.from_numpy(values) for name, values in arrays.items()})

    def sweep(self, episodes: Indices) -> Iterator[Batch]:
        """Each of `episodes` once, in order, a few at a time."""
        for first in range(0, len(episodes), _SWEEP_EPISODES):
            yield self.batch(episodes[first : first + _SWEEP_EPISODES])

    def digest(self) -> str:
        """Differs between sets of other episodes, labels or policies."""
        described = repr(
            (self.infos, self.success.tolist(), self._boundary_counts.tolist(), self.context_dim)
        )
        return hashlib.sha256(described.encode()).hexdigest()

    def _read(
        self, records: Iterable[EpisodeRecord]
    ) -> Iterator[tuple[EpisodeInfo, bool, int, EpisodeArrays]]:
        infos = []
        for record, (arrays, contexts) in usable(records, lambda record: (record, lay_out(record))):
            infos.append(record.info)
            try:
                self._check_fit(record.info, arrays, contexts)
            except PavError:
                check_mixture(infos)  # The likelier cause of other sizes.
                raise
            yield record.info, record.outcome == "success", self._cached_rows, arrays
            self._cache.write(contexts.data)
            self._cached_rows += len(contexts)
        check_mixture(infos)

    def _check_fit(self, info: EpisodeInfo, arrays: EpisodeArrays, contexts: Floats) -> None:
        sizes = {
            "context width": (contexts.shape[1], MAX_CONTEXT_DIM),
            "action width": (arrays.chunks.shape[2], MAX_ACTION_DIM),
            "state width": (arrays.states.shape[1], MAX_STATE_DIM),
        }
        for name, (size, limit) in (
            sizes | {"chunk length": (arrays.chunks.shape[1], MAX_TRAINING_CHUNK_LENGTH)}
        ).items():
            if not 1 <= size <= limit:
                raise PavError(
                    f"Episode {info.episode_id} has {name} {size}, outside 1 to {limit}",
                    "Leave that episode out",
                )
        for name, (size, _) in sizes.items():
            if self._shared.setdefault(name, size) != size:
                raise PavError(
                    f"Episode {info.episode_id} has {name} {size}, and earlier ones {self._shared[name]}",
                    "Use episodes of one policy and one robot: a verifier serves no more",
                )

    def _index(self, episodes: list[EpisodeArrays]) -> None:
        blocks = self.chunk_length // self.stride
        self._task = np.unique([info.task for info in self.infos], return_inverse=True)[1]
        self._terminal = np.array([episode.terminal for episode in episodes])
        self._boundary_counts = np.array([len(episode.steps) for episode in episodes])
        self._query_counts = np.array([len(episode.start) for episode in episodes])
        self._first_boundary = _starts(self._boundary_counts)
        self._first_query = _starts(self._query_counts)
        self._states = np.concatenate([episode.states for episode in episodes])
        self._steps = np.concatenate([episode.steps for episode in episodes])
        self._start = np.concatenate([episode.start for episode in episodes])
        self._chunks = np.concatenate([hold_last(episode.chunks, self.chunk_length) for episode in episodes])
        self._proposed = np.concatenate([episode.proposed for episode in episodes])
        self._executed = np.concatenate([episode.executed for episode in episodes])
        self._reached = np.concatenate(
            [
                np.pad(
                    episode.reached, [(0, 0), (0, blocks - episode.reached.shape[1])], constant_values=NOWHERE
                )
                for episode in episodes
            ]
        )


def lay_out(record: EpisodeRecord) -> tuple[EpisodeArrays, Floats]:
    """The episode's arrays, and the contexts of its observed boundaries, (N, C)."""
    if record.outcome not in LABELLED:
        raise UnusableEpisode("are not labelled success or failure", "Label them with `pav label`")
    check_size("stride", stride := record.info.stride)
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
    # A user's own loop may have it at the queries alone, with nothing to encode.
    is_encoded = (between | {end}) & seen.keys() or record.info.action_space.startswith("native")
    if not ((lengths_kept >= stride).any() and is_encoded):
        raise UnusableEpisode(
            "lack a context after their blocks",
            "Add it with `pav encode DIR`, and --policy POLICY if the policy gives its own",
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


def _identity(info: EpisodeInfo) -> tuple[str, str, int, str, str]:
    return info.task, initial_state(info), info.seed, info.selector, info.episode_id


def _starts(counts: Indices) -> Indices:
    return np.cumsum(counts) - counts


def _expand(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes, laid end to end: each row's group, and its place in that group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - _starts(counts)[group]


def _shift(rows: Indices, offset: Indices) -> Indices:
    return np.where(rows == NOWHERE, NOWHERE, rows + offset)
