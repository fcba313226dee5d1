"""Labelled episodes, kept on disk and read back a batch at a time, so that memory does not grow with them."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from pav_core.records.arrays import Indices
from pav_core.records.episode import EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.limits import MAX_ACTION_DIM, MAX_CONTEXT_DIM, MAX_STATE_DIM, MAX_TRAINING_CHUNK_LENGTH
from pav_core.verifier.mixture import check_mixture
from pav_core.verifier.paper.batch import NOWHERE, Batch
from pav_core.verifier.paper.layout import EpisodeArrays, lay_out
from pav_core.verifier.usable import hold_last, initial_state, usable

_SWEEP_EPISODES = 32
_SWEEP_BYTES = 2**28
_BYTES_PER_BLOCK = 40_000
"""What a training step keeps for its backward pass."""
_COPIES = 4
"""Of an episode's arrays in a training step."""


@dataclass(frozen=True)
class _StoredEpisode:
    info: EpisodeInfo
    success: bool
    offset: int
    """Where its arrays start in the cache."""
    layout: tuple[tuple[tuple[int, ...], np.dtype], ...]
    """The shape and type of each."""


class RolloutSet:
    """Episodes of one policy, in an order that does not depend on the order in which they came.

    `records` are read once. Their arrays go to a nameless file in `cache_folder`, by default the system's
    temporary folder, which disappears with the set.
    """

    def __init__(self, records: Iterable[EpisodeRecord], cache_folder: Path | None = None) -> None:
        self._cache = tempfile.TemporaryFile(dir=cache_folder)  # noqa: SIM115 (lives as long as the set)
        weakref.finalize(self, self._cache.close)
        self._widths: dict[str, int] = {}
        self._episodes: list[_StoredEpisode] = []
        self.chunk_length = 0
        self.episode_bytes = 0
        """About the memory that a training step needs for the largest episode."""
        for record, arrays in usable(records, lambda record: (record, lay_out(record))):
            self._add(record, arrays)
        check_mixture(episode.info for episode in self._episodes)
        self._episodes.sort(key=lambda episode: _identity(episode.info))

        self.infos = [episode.info for episode in self._episodes]
        self.success = np.array([episode.success for episode in self._episodes])
        self.tasks = sorted({info.task for info in self.infos})
        self._task = np.searchsorted(self.tasks, [info.task for info in self.infos])
        self.stride = self.infos[0].stride
        self.context_dim, self.action_dim = self._widths["context width"], self._widths["action width"]
        native = any(info.action_space.startswith("native") for info in self.infos)
        self.joint_targets = not native and self._widths["state width"] == self.action_dim

    def __len__(self) -> int:
        return len(self.infos)

    def batch(self, episodes: Indices) -> Batch:
        """The episodes at these places in `infos`. One may come more than once."""
        parts, boundaries = [], 0
        for index in episodes:
            arrays = self._read(self._episodes[index])
            for rows in (arrays.terminal, arrays.start, arrays.reached):
                rows[rows != NOWHERE] += boundaries
            if arrays.chunks.shape[1] < self.chunk_length:
                arrays = arrays._replace(chunks=hold_last(arrays.chunks, self.chunk_length))
            parts.append(arrays)
            boundaries += len(arrays.contexts)
        joined = EpisodeArrays(*map(np.concatenate, zip(*parts, strict=True)))._asdict() | {
            "success": self.success[episodes],
            "task": self._task[episodes],
            "query_episode": np.repeat(np.arange(len(parts)), [len(part.start) for part in parts]),
        }
        return Batch(**{name: torch.from_numpy(values) for name, values in joined.items()})

    def sweep(self, episodes: Indices) -> Iterator[Batch]:
        """Each of `episodes` once, in order, a few at a time."""
        count = min(max(2, _SWEEP_BYTES // self.episode_bytes), _SWEEP_EPISODES)
        for first in range(0, len(episodes), count):
            yield self.batch(episodes[first : first + count])

    def digest(self) -> str:
        """Differs between sets of other episodes, labels or policies."""
        described = [(episode.info, episode.success, episode.layout) for episode in self._episodes]
        return hashlib.sha256(repr(described).encode()).hexdigest()

    def _add(self, record: EpisodeRecord, arrays: EpisodeArrays) -> None:
        try:
            self._check_sizes(record.info, arrays)
        except PavError:
            check_mixture([*(episode.info for episode in self._episodes), record.info])  # The likelier cause.
            raise
        layout = tuple((values.shape, values.dtype) for values in arrays)
        self._episodes.append(
            _StoredEpisode(record.info, record.counts_as == "success", self._cache.tell(), layout)
        )
        self._cache.writelines(values.tobytes() for values in arrays)
        self.chunk_length = max(self.chunk_length, arrays.chunks.shape[1])
        needed = _COPIES * sum(values.nbytes for values in arrays) + _BYTES_PER_BLOCK * len(arrays.reached)
        self.episode_bytes = max(self.episode_bytes, needed)

    def _read(self, episode: _StoredEpisode) -> EpisodeArrays:
        self._cache.seek(episode.offset)
        arrays = EpisodeArrays(*(np.empty(shape, dtype) for shape, dtype in episode.layout))
        for values in arrays:
            self._cache.readinto(values.data)
        return arrays

    def _check_sizes(self, info: EpisodeInfo, arrays: EpisodeArrays) -> None:
        widths = {
            "context width": (arrays.contexts.shape[1], MAX_CONTEXT_DIM),
            "action width": (arrays.chunks.shape[2], MAX_ACTION_DIM),
            "state width": (arrays.states.shape[1], MAX_STATE_DIM),
        }
        sizes = widths | {"chunk length": (arrays.chunks.shape[1], MAX_TRAINING_CHUNK_LENGTH)}
        for name, (size, limit) in sizes.items():
            if not 1 <= size <= limit:
                raise PavError(
                    f"Episode {info.episode_id} has {name} {size}, outside 1 to {limit}",
                    "Leave that episode out",
                )
        for name, (size, _) in widths.items():
            if self._widths.setdefault(name, size) != size:
                raise PavError(
                    f"Episode {info.episode_id} has {name} {size}, and earlier ones {self._widths[name]}",
                    "Use episodes of one policy and one robot, because a verifier serves only one",
                )


def _identity(info: EpisodeInfo) -> tuple[str, str, int, str, str]:
    return info.task, initial_state(info), info.seed, info.selector, info.episode_id
