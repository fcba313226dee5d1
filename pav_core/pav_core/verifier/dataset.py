"""The queries of labelled episodes as flat arrays: what the policy saw, what it proposed and how much ran."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.records.episode import HINDSIGHT, EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.verifier.mixture import check_mixture
from pav_core.verifier.usable import UnusableEpisode, hold_last, usable

_BLIND = ("fixed", "random", "shuffled")
"""Selectors whose horizons owe nothing to the scene."""


class _Episode(NamedTuple):
    info: EpisodeInfo
    success: bool
    length: int
    steps: Indices
    horizons: Indices
    contexts: Floats
    states: Floats
    chunks: Floats
    chances: list[Floats]


@dataclass(frozen=True)
class Queries:
    """E episodes and their N queries, by episode and then by step."""

    infos: list[EpisodeInfo]
    success: NDArray[np.bool_]
    length: Indices
    """(E,): executed steps."""
    episode: Indices
    """(N,), like all that follows."""
    step: Indices
    horizon: Indices
    contexts: Floats
    states: Floats
    chunks: Floats
    """(N, H, A). A shorter chunk holds its last action."""
    chances: Floats
    """(N, H): the chance that each horizon had, given the scene."""

    @classmethod
    def read(cls, records: Iterable[EpisodeRecord]) -> "Queries":
        """The result does not depend on the order of `records`."""
        episodes = sorted(
            usable(records, _lay_out), key=lambda one: (one.info.task, one.info.seed, one.info.episode_id)
        )
        check_mixture([one.info for one in episodes])
        for one in episodes:
            if _widths(one) != _widths(episodes[0]):
                raise PavError(
                    f"Episode {one.info.episode_id} has context, state and actions {_widths(one)} wide, "
                    f"and {episodes[0].info.episode_id} {_widths(episodes[0])}",
                    "Use episodes of one policy: a verifier serves no more",
                )
        longest = max(one.chunks.shape[1] for one in episodes)
        horizons = np.minimum(np.concatenate([one.horizons for one in episodes]), longest)
        queries = cls(
            infos=[one.info for one in episodes],
            success=np.array([one.success for one in episodes]),
            length=np.array([one.length for one in episodes]),
            episode=np.repeat(np.arange(len(episodes)), [len(one.steps) for one in episodes]),
            step=np.concatenate([one.steps for one in episodes]),
            horizon=horizons,
            contexts=np.concatenate([one.contexts for one in episodes]),
            states=np.concatenate([one.states for one in episodes]),
            chunks=np.concatenate([hold_last(one.chunks, longest) for one in episodes]),
            chances=np.eye(longest, dtype=np.float32)[horizons - 1],
        )
        queries._fill_chances([chances for one in episodes for chances in one.chances])
        return queries

    @property
    def stride(self) -> int:
        return self.infos[0].stride

    @property
    def chunk_length(self) -> int:
        return self.chunks.shape[1]

    @cached_property
    def tasks(self) -> list[str]:
        return sorted({info.task for info in self.infos})

    @cached_property
    def task(self) -> Indices:
        """(E,): places in `tasks`."""
        return np.searchsorted(self.tasks, [info.task for info in self.infos])

    @cached_property
    def group(self) -> Indices:
        """(E,): equal for episodes of one task and selector."""
        return np.unique([repr((info.task, info.selector)) for info in self.infos], return_inverse=True)[1]

    @cached_property
    def first(self) -> Indices:
        """(E,): each episode's first query."""
        return np.searchsorted(self.episode, np.arange(len(self.infos)))

    @cached_property
    def last(self) -> Indices:
        return np.append(self.first[1:], len(self.episode)) - 1

    @cached_property
    def ran_out(self) -> NDArray[np.bool_]:
        """(E,): stopped by a step limit. A longest length that recurs is taken for an unstated one."""
        longest = np.array([self.length[self.task == task].max() for task in range(len(self.tasks))])
        at_longest = self.length == longest[self.task]
        recurs = np.bincount(self.task, at_longest & ~self.success) > 1
        stated: NDArray[np.bool_] = self.length >= np.array([info.max_steps for info in self.infos])
        return stated | (at_longest & recurs[self.task])

    @cached_property
    def clock(self) -> Indices:
        return self.on_one_clock(self.episode, self.step)

    def on_one_clock(self, episode: Indices, step: NDArray[Any]) -> NDArray[Any]:
        """Steps with the episodes laid end to end, so that one interpolation serves all."""
        return episode * (int(self.length.max()) + 1) + step

    def by_episode(self, values: Floats) -> Floats:
        """(N, ...) summed to (E, ...)."""
        return np.add.reduceat(values, self.first)

    def _fill_chances(self, recorded: list[Floats]) -> None:
        blind = np.array([info.selector.partition(":")[0] in _BLIND for info in self.infos])
        for group in np.unique(self.group[blind]):
            rows = self.group[self.episode] == group
            self.chances[rows] = self.chances[rows].mean(axis=0)
        for row, chances in zip(self.chances, recorded, strict=True):
            if 0 < len(chances) <= len(row) and np.isclose(chances.sum(), 1, atol=1e-3):
                row[: len(chances)], row[len(chances) :] = chances, 0


def _lay_out(record: EpisodeRecord) -> _Episode:
    if record.info.selector == HINDSIGHT:
        raise UnusableEpisode(
            "were imported without the policy's queries", "Train on those with --recipe paper"
        )
    length = max([0, *(executed.step + 1 for executed in record.steps)])
    by_step = {one.step: one for one in record.decisions if 0 <= one.step < length and one.choice.horizon > 0}
    if not (decisions := [by_step[step] for step in sorted(by_step)]):
        raise UnusableEpisode("hold no executed query", "Record them again")
    known = {one.step: one.context for one in decisions}
    known |= {step: one.context for step, one in record.boundaries.items() if one.context is not None}
    if not (decisions := [one for one in decisions if known.get(one.step) is not None]):
        raise UnusableEpisode("lack contexts", "Add them with `pav encode DIR`")
    longest = max(len(one.actions) for one in decisions)
    try:
        arrays = [
            np.array([known[one.step] for one in decisions], np.float32),
            np.array([one.state for one in decisions], np.float32),
            np.array([hold_last(one.actions, longest) for one in decisions], np.float32),
        ]
        if not all(np.isfinite(values).all() for values in arrays):
            raise ValueError("not finite")
    except (ValueError, IndexError):
        raise UnusableEpisode(
            "hold a misshapen or non-finite context, state or chunk", "Encode or record them again"
        ) from None
    steps, horizons = np.array([(one.step, one.choice.horizon) for one in decisions]).T
    for cut in (check.step for check in record.checks if check.cut and check.step > steps[0]):
        running = np.searchsorted(steps, cut) - 1
        horizons[running] = min(horizons[running], cut - steps[running])
    chances = [one.choice.chances for one in decisions]
    contexts, states, chunks = arrays
    success = record.outcome == "success"
    return _Episode(record.info, success, length, steps, horizons, contexts, states, chunks, chances)


def _widths(episode: _Episode) -> tuple[int, int, int]:
    return episode.contexts.shape[1], episode.states.shape[1], episode.chunks.shape[2]
