"""The queries of labelled episodes as flat arrays: what the policy saw, what it proposed and how much ran."""

import heapq
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import HINDSIGHT, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.files import digest
from pav_core.verifier.mixture import check_mixture
from pav_core.verifier.usable import UnusableEpisode, hold_last, usable

MOST_NUMBERS = 16_000_000
_FEWEST_EPISODES_KEPT = 40
"""One episode may take one part in this many of the size limit. Of a longer one, some queries are kept."""
_RUN = 8
"""Those are kept in runs of this many, because plan revision compares a query with the next."""
_BLIND = ("fixed", "random", "shuffled")
"""Selectors whose horizons owe nothing to the scene."""
_log = logging.getLogger(__name__)


class _Episode(NamedTuple):
    key: str
    """A hash of the episode, which decides whether it is in a sample."""
    size: int
    info: EpisodeInfo
    success: bool
    length: int
    steps: Indices
    horizons: Indices
    executed: Indices
    contexts: Floats
    states: Floats
    chunks: Floats
    chances: list[Floats]


@dataclass(frozen=True)
class Queries:
    """E episodes and their N queries, by episode and then by step."""

    infos: list[EpisodeInfo]
    success: NDArray[np.bool_]
    """(E,). An aborted episode is a failure."""
    length: Indices
    """(E,): executed steps."""
    episode: Indices
    """(N,), like all that follows."""
    step: Indices
    horizon: Indices
    executed: Indices
    """Steps until the next query, or until the end."""
    contexts: Floats
    states: Floats
    chunks: Floats
    """(N, H, A). A shorter chunk holds its last action."""
    chances: Floats
    """(N, H): the chance that each horizon had, given the scene."""

    @classmethod
    def read(cls, records: Iterable[EpisodeRecord], most_numbers: int = MOST_NUMBERS) -> "Queries":
        """The episodes that hold a policy's own queries. The others are counted in a warning."""
        sample = QuerySample(most_numbers)
        count = sum(1 for _ in usable(records, lambda record: sample.add(_not_imported(record))))
        queries = sample.queries()
        if len(queries.infos) < count:
            _log.warning("To bound memory, training uses %d of the %d episodes.", len(queries.infos), count)
        return queries

    @property
    def chunk_length(self) -> int:
        return self.chunks.shape[1]

    def truncated(self, chunk_length: int) -> "Queries":
        """With only the start of each chunk. A longer horizon counts as the whole of that."""
        chances = np.add.reduceat(self.chances, np.arange(chunk_length), axis=1)
        horizon = np.minimum(self.horizon, chunk_length)
        return replace(self, horizon=horizon, chunks=self.chunks[:, :chunk_length], chances=chances)

    @cached_property
    def group(self) -> Indices:
        """(E,): equal for the episodes of one selector."""
        return np.unique([_selector(info) for info in self.infos], return_inverse=True)[1]

    @cached_property
    def first(self) -> Indices:
        """(E,): each episode's first query."""
        return np.searchsorted(self.episode, np.arange(len(self.infos)))

    @cached_property
    def last(self) -> Indices:
        return np.append(self.first[1:], len(self.episode)) - 1

    @cached_property
    def pairs(self) -> Indices:
        """The queries whose next row is the next query of their episode, made before the chunk ran out."""
        follows = (np.diff(self.episode) == 0) & (np.diff(self.step) == self.executed[:-1])
        return np.flatnonzero(follows & (self.executed[:-1] < self.chunk_length))

    @cached_property
    def ran_out(self) -> NDArray[np.bool_]:
        """(E,): stopped by a step limit. A longest length at which failures recur is an unstated limit."""
        at_longest = self.length == self.length.max()
        stated: NDArray[np.bool_] = self.length >= np.array([info.max_steps for info in self.infos])
        return stated | (at_longest & ((at_longest & ~self.success).sum() > 1))

    def on_one_clock(self, episode: Indices, step: NDArray[Any]) -> NDArray[Any]:
        """Steps with the episodes laid end to end, so that one interpolation serves all."""
        return episode * (int(self.length.max()) + 1) + step

    def by_episode(self, values: Floats) -> Floats:
        """(N, ...) summed to (E, ...)."""
        return np.add.reduceat(values, self.first)


class QuerySample:
    """Takes episodes one by one, and keeps as many as fit. Which those are does not depend on their order.

    A query's size is its chunk's numbers, an eighth of its context's and state's, and 400 for what training
    derives from it. Training needs some tens of bytes for each of the `most_numbers`.
    """

    def __init__(self, most_numbers: int) -> None:
        self._most_numbers, self._size, self._least_key = most_numbers, 0, ""
        self._kept: list[tuple[str, int, _Episode]] = []
        self._infos: list[EpisodeInfo] = []

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, record: EpisodeRecord) -> None:
        """Raises UnusableEpisode."""
        episode = _lay_out(record, self._most_numbers // _FEWEST_EPISODES_KEPT)
        self._infos.append(record.info)
        if episode.key > self._least_key:
            heapq.heappush(self._kept, (episode.key, len(self._infos), episode))
            self._size += episode.size
        while self._size > self._most_numbers and len(self._kept) > 1:
            self._least_key, _, dropped = heapq.heappop(self._kept)
            self._size -= dropped.size

    def queries(self) -> Queries:
        check_mixture(self._infos, any_stride=True)
        episodes = sorted((one for *_, one in self._kept), key=lambda one: (one.info.seed, one.key))
        for one in episodes:
            if _widths(one) != _widths(episodes[0]):
                raise PavError(
                    f"Episode {one.info.episode_id} has context, state and actions {_widths(one)} wide, "
                    f"and {episodes[0].info.episode_id} {_widths(episodes[0])}",
                    "Use episodes of one policy: a verifier serves no more",
                )
        longest = max(one.chunks.shape[1] for one in episodes)
        horizons = np.minimum(np.concatenate([one.horizons for one in episodes]), longest)
        queries = Queries(
            infos=[one.info for one in episodes],
            success=np.array([one.success for one in episodes]),
            length=np.array([one.length for one in episodes]),
            episode=np.repeat(np.arange(len(episodes)), [len(one.steps) for one in episodes]),
            step=np.concatenate([one.steps for one in episodes]),
            horizon=horizons,
            executed=np.concatenate([one.executed for one in episodes]),
            contexts=np.concatenate([one.contexts for one in episodes]),
            states=np.concatenate([one.states for one in episodes]),
            chunks=np.concatenate([hold_last(one.chunks, longest) for one in episodes]),
            chances=np.eye(longest, dtype=np.float32)[horizons - 1],
        )
        _fill_chances(queries, [chances for one in episodes for chances in one.chances])
        return queries


def why_unusable(record: EpisodeRecord) -> UnusableEpisode | None:
    """What would keep the default recipe from training on this episode, apart from its label."""
    try:
        _lay_out(_not_imported(record), MOST_NUMBERS // _FEWEST_EPISODES_KEPT)
    except UnusableEpisode as reason:
        return reason
    return None


def _not_imported(record: EpisodeRecord) -> EpisodeRecord:
    if record.info.selector == HINDSIGHT:
        raise UnusableEpisode("were imported without the policy's queries", "Train them with --recipe paper")
    return record


def _lay_out(record: EpisodeRecord, most_numbers: int) -> _Episode:
    info = record.info
    length = max([0, *record.boundaries, *(executed.step + 1 for executed in record.steps)])
    by_step = {one.step: one for one in record.decisions if 0 <= one.step < length and one.choice.horizon > 0}
    if not by_step:
        raise UnusableEpisode("hold no executed query", "Record them again")
    known = {step: one.context for step, one in by_step.items()}
    known |= {step: one.context for step, one in record.boundaries.items() if one.context is not None}
    starts = sorted(by_step)
    following = dict(zip(starts, [*starts[1:], length], strict=True))
    if not (decisions := [by_step[step] for step in starts if known[step] is not None]):
        raise UnusableEpisode("lack contexts", "Add them with `pav encode DIR`")

    key, one = digest(info.task, info.seed, info.episode_id), decisions[0]
    size = np.size(one.actions) + (np.size(known[one.step]) + np.size(one.state)) // 8 + 400  # type: ignore[arg-type]
    if size * len(decisions) > most_numbers:
        runs = np.random.default_rng(int(key, 16)).permutation(-(-len(decisions) // _RUN))
        kept = np.sort(runs[: max(1, most_numbers // (size * _RUN))])
        decisions = [one for run in kept for one in decisions[_RUN * run : _RUN * (run + 1)]]
    longest = max(len(one.actions) for one in decisions)
    try:
        contexts = np.array([known[one.step] for one in decisions], np.float32)
        states = np.array([one.state for one in decisions], np.float32)
        chunks = np.array([hold_last(one.actions, longest) for one in decisions], np.float32)
        if not all(np.isfinite(values).all() for values in (contexts, states, chunks)):
            raise ValueError("not finite")
    except (ValueError, IndexError):
        raise UnusableEpisode(
            "hold a misshapen or non-finite context, state or chunk", "Encode or record them again"
        ) from None
    steps, horizons, ends = np.array([(d.step, d.choice.horizon, following[d.step]) for d in decisions]).T
    for cut in (check.step for check in record.checks if check.cut and check.step > steps[0]):
        running = np.searchsorted(steps, cut) - 1
        horizons[running] = min(horizons[running], cut - steps[running])
    arrays = steps, horizons, ends - steps, contexts, states, chunks
    success, chances = record.counts_as == "success", [one.choice.chances for one in decisions]
    return _Episode(key, size * len(decisions), info, success, length, *arrays, chances)


def _fill_chances(queries: Queries, recorded: list[Floats]) -> None:
    """The recorded chances where there are some. A blind selector's are the shares of its horizons."""
    blind = np.array([_selector(info).partition(":")[0] in _BLIND for info in queries.infos])
    for group in np.unique(queries.group[blind]):
        rows = queries.group[queries.episode] == group
        queries.chances[rows] = queries.chances[rows].mean(axis=0)
    for row, chances in zip(queries.chances, recorded, strict=True):
        if 0 < len(chances) <= len(row) and np.isclose(chances.sum(), 1, atol=1e-3):
            row[: len(chances)], row[len(chances) :] = chances, 0


def _selector(info: EpisodeInfo) -> str:
    return info.assignment.candidate if info.assignment else info.selector


def _widths(episode: _Episode) -> tuple[int, int, int]:
    return episode.contexts.shape[1], episode.states.shape[1], episode.chunks.shape[2]
