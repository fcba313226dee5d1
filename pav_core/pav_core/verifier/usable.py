"""What every layout of episodes for training shares."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError

T = TypeVar("T")
_log = logging.getLogger(__name__)


class UnusableEpisode(PavError):
    """The cause completes the words "episodes that ..."."""


def usable(records: Iterable[EpisodeRecord], lay_out: Callable[[EpisodeRecord], T]) -> Iterator[T]:
    """Each labelled or aborted record that `lay_out` takes; at least one. A warning counts the others."""
    left_out: Counter[tuple[str, str]] = Counter()
    count = 0
    for record in records:
        try:
            if not record.counts_as:
                raise UnusableEpisode("are not labelled success or failure", "Label them with `pav label`")
            laid_out = lay_out(record)
        except UnusableEpisode as reason:
            left_out[reason.cause, reason.remedy] += 1
        else:
            count += 1
            yield laid_out
    if not count:
        causes = "; ".join(f"{number} {cause}" for (cause, _), number in left_out.most_common())
        remedy = max(left_out, key=left_out.__getitem__)[1] if left_out else "Record some with `pav collect`"
        raise PavError(f"No episode can be used: {causes or 'there are none'}", remedy)
    for (cause, remedy), number in left_out.items():
        _log.warning("Left out %d episodes that %s. %s.", number, cause, remedy)


def initial_state(info: EpisodeInfo) -> str:
    """An episode that names no initial state has one of its own."""
    return info.initial_state_id or info.episode_id


def states_by_task(infos: Iterable[EpisodeInfo]) -> dict[str, list[str]]:
    states: dict[str, set[str]] = {}
    for info in infos:
        states.setdefault(info.task, set()).add(initial_state(info))
    return {task: sorted(states[task]) for task in sorted(states)}


def hold_last(chunks: Floats, length: int) -> Floats:
    """(..., H, A) to (..., length, A), by repeating the last action."""
    return chunks[..., np.minimum(np.arange(length), chunks.shape[-2] - 1), :]
