"""Labelled episodes, ready for batching, with their contexts in a memory-mapped cache."""

import hashlib
import logging
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_ACTION_DIM, MAX_CONTEXT_DIM, MAX_STRIDE, MAX_TRAINING_CHUNK_LENGTH
from pav_core.rollouts.batch import NOWHERE, Batch
from pav_core.rollouts.episode_arrays import EpisodeArrays, UnusableEpisode, hold_last, lay_out

_SWEEP_EPISODES = 32
_log = logging.getLogger(__name__)


class RolloutSet:
    """Episodes of one policy, in an order that does not depend on the order in which they came.

    `records` are read once, one at a time. Contexts go to a nameless file in `cache_folder`, by default the
    system's temporary folder, which disappears with the set.
    """

    def __init__(self, records: Iterable[EpisodeRecord], cache_folder: Path | None = None) -> None:
        self._cache = tempfile.TemporaryFile(dir=cache_folder)  # noqa: SIM115 (lives as long as the set)
        weakref.finalize(self, self._cache.close)
        self._shared: dict[str, int | str] = {}
        self._cached_rows = 0
        read = sorted(self._read(records), key=lambda episode: _identity(episode[0]))
        self._cache.flush()
        self.infos = [info for info, *_ in read]
        self.success = np.array([success for _, success, _, _ in read])
        self._cache_row = np.array([row for _, _, row, _ in read])
        episodes = [arrays for *_, arrays in read]
        self.stride = int(self._shared["stride"])
        self.context_dim = int(self._shared["context width"])
        self.action_dim = int(self._shared["action width"])
        native = any(info.action_space.startswith("native") for info in self.infos)
        self.joint_targets = not native and self._shared["state width"] == self.action_dim
        self.policy_fingerprint = str(self._shared.get("policy fingerprint", ""))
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
        left_out: Counter[tuple[str, str]] = Counter()
        for record in records:
            try:
                arrays, contexts = lay_out(record)
            except UnusableEpisode as reason:
                left_out[reason.cause, reason.remedy] += 1
                continue
            self._check_fit(record.info, arrays, contexts)
            yield record.info, record.outcome == "success", self._cached_rows, arrays
            self._cache.write(contexts.data)
            self._cached_rows += len(contexts)
        if not self._cached_rows:
            causes = "; ".join(f"{count} {cause}" for (cause, _), count in left_out.most_common())
            remedy = (
                max(left_out, key=left_out.__getitem__)[1] if left_out else "Record some with `pav collect`"
            )
            raise PavError(f"No episode can be used: {causes or 'there are none'}", remedy)
        for (cause, remedy), count in left_out.items():
            _log.warning("Left out %d episodes that %s. %s.", count, cause, remedy)

    def _check_fit(self, info: EpisodeInfo, arrays: EpisodeArrays, contexts: Floats) -> None:
        sizes = {
            "context width": (contexts.shape[1], MAX_CONTEXT_DIM),
            "action width": (arrays.chunks.shape[2], MAX_ACTION_DIM),
            "state width": (arrays.states.shape[1], MAX_ACTION_DIM),
            "stride": (info.stride, MAX_STRIDE),
        }
        for name, (size, limit) in (
            sizes | {"chunk length": (arrays.chunks.shape[1], MAX_TRAINING_CHUNK_LENGTH)}
        ).items():
            if not 1 <= size <= limit:
                raise PavError(
                    f"Episode {info.episode_id} has {name} {size}, outside 1 to {limit}",
                    "Leave that episode out",
                )
        own: dict[str, int | str] = {"policy fingerprint": info.policy_fingerprint}
        for name, value in (own | {name: size for name, (size, _) in sizes.items()}).items():
            if value and self._shared.setdefault(name, value) != value:
                raise PavError(
                    f"Episode {info.episode_id} has {name} {value}, and earlier ones {self._shared[name]}",
                    "Use episodes of one policy and one stride: a verifier serves no more",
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


def initial_state(info: EpisodeInfo) -> str:
    """An episode that names no initial state has one of its own."""
    return info.initial_state_id or info.episode_id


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
