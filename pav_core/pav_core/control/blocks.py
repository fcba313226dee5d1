"""Collects from bags the executed blocks on which the cut is trained."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from pav_core.policies.contexts import STATE, build_context, cameras_of, name_source
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord
from pav_core.records.observation import Observation
from pav_core.rollouts import messages
from pav_core.rollouts.assembler import StoredEpisode
from pav_core.rollouts.bag import Bag
from pav_core.verifier.monitor.dynamics import FEWEST_EPISODES, Blocks

MOST_EPISODES = 50
"""Of each task. More would cost reading time, since their pictures must be unpacked."""
_MOST_BLOCKS = 200
"""Of one episode, evenly spaced."""

_Block = tuple[Floats, Floats, Floats]


class BlockCollector:
    """Takes the episodes one by one, so that training reads its bags in one pass."""

    def __init__(self) -> None:
        self._episodes: dict[tuple[str, object], list[list[_Block]]] = defaultdict(list)
        """By source, and by the shapes of a block."""
        self._taken: Counter[tuple[bool, str]] = Counter()

    def add(self, bag: Bag, episode: StoredEpisode) -> None:
        record = episode.record
        info = record.info
        if self._taken[False, info.task] < MOST_EPISODES:
            seen = {
                step: build_context(STATE, Observation({}, one.state, info.instruction))
                for step, one in record.boundaries.items()
            }
            self._keep(record, STATE, seen)
        if self._taken[True, info.task] < MOST_EPISODES:
            cameras = cameras_of(info.context_source)
            seen = {step: one.context for step, one in record.boundaries.items() if one.context is not None}
            if seen and cameras and info.context_source == name_source(cameras):
                self._keep(record, info.context_source, seen)
            elif episode.has_images:
                self._keep(record, *_from_pictures(bag, record, cameras))

    def blocks(self) -> Blocks | None:
        """With pictures if enough episodes have them, and None if too few show a whole block at all."""
        enough = [key for key, episodes in self._episodes.items() if len(episodes) >= FEWEST_EPISODES]
        if not enough:
            return None
        best = max(enough, key=lambda key: (key[0] != STATE, len(self._episodes[key])))
        episodes = self._episodes[best]
        columns = zip(*(block for blocks in episodes for block in blocks), strict=True)
        episode = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
        return Blocks(best[0], episode, *(np.array(column, np.float32) for column in columns))

    def _keep(self, record: EpisodeRecord, source: str, seen: Mapping[int, Floats]) -> None:
        stride, blocks = record.info.stride, []
        ends = [*(decision.step for decision in record.decisions[1:]), len(record.steps)]
        for decision, end in zip(record.decisions, ends, strict=False):
            for age in range(0, min(end - decision.step, len(decision.actions)) - stride + 1, stride):
                if (step := decision.step + age) in seen and step + stride in seen:
                    blocks.append((seen[step], decision.actions[age : age + stride], seen[step + stride]))
        shapes = {tuple(part.shape for part in block) for block in blocks}
        if len(shapes) == 1:
            self._episodes[source, shapes.pop()].append(blocks[:: -(-len(blocks) // _MOST_BLOCKS)])
            self._taken[source != STATE, record.info.task] += 1


def _from_pictures(bag: Bag, record: EpisodeRecord, cameras: list[str]) -> tuple[str, dict[int, Floats]]:
    """Of `cameras`, or of all that were recorded. One boundary's pictures are in memory at a time."""
    seen = {}
    for raw in bag.messages([messages.BOUNDARY_TOPIC]):
        message = messages.deserialize(raw.data, raw.type_name)
        if message.episode_id == record.info.episode_id:
            boundary = messages.unpack_boundary(message)
            pictures = boundary.images or {}
            cameras = cameras or list(pictures)
            if pictures and pictures.keys() >= set(cameras):
                observation = Observation(pictures, boundary.state, record.info.instruction)
                seen[boundary.step] = build_context(name_source(cameras), observation)
    return name_source(cameras), seen
