"""What a block of actions should lead to, and how far what happened lies from that.

The prediction is the mean and the spread of the change in the most similar recorded blocks. The spread is
what makes it sharp: a cube that never moves at this point of the task may not move at all.
"""

from dataclasses import dataclass, replace

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.features import FeatureSettings, SceneFeatures
from pav_core.verifier.monitor.neighbours import nearest

FEWEST_EPISODES = 10
"""That show whole blocks, for a verifier to learn the cut."""
_NEIGHBOURS = 25
_LEAST_SPREAD = 0.02
"""Of a feature's spread over all blocks."""
_MOST_BLOCKS, _MOST_NUMBERS = 10_000, 4_000_000
"""That are remembered. They bound the time of a check and the size of the weights."""
_BATCH = 256
_LARGEST = 1e30


@dataclass(frozen=True)
class Blocks:
    """Executed blocks: a cheap observation before each, its actions, and the observation after it."""

    source: str
    """What built the observations, as for a context."""
    episode: Indices
    """(N,), counting from 0."""
    before: Floats
    """(N, C)."""
    actions: Floats
    """(N, stride, A), as they were proposed."""
    after: Floats


@dataclass(frozen=True)
class DynamicsModel:
    stride: int
    """Steps in each of its blocks, and so between two checks."""
    features: SceneFeatures
    points: Floats
    """(M, P): the remembered blocks, by their first observation and their actions."""
    changes: Floats
    """(M, C), in `units`."""
    units: Floats
    """(C,)."""
    threshold: Floats
    """(): the surprise past which a prefix is cut."""

    @classmethod
    def fit(cls, blocks: Blocks, false_cuts: float, rng: np.random.Generator) -> "DynamicsModel":
        """The share `false_cuts` of the blocks passes the threshold, each judged without its episode."""
        count, width = blocks.before.shape
        rows = rng.permutation(count)[: min(_MOST_BLOCKS, _MOST_NUMBERS // width)]
        before, actions, episode = blocks.before[rows], blocks.actions[rows], blocks.episode[rows]
        features = SceneFeatures.fit(before, before[:, :0], actions, FeatureSettings(), rng)  # type: ignore[call-arg]
        changes = blocks.after[rows] - before
        units = changes.std(axis=0) + 1e-4 * np.maximum(np.abs(before).max(axis=0), 1)
        points = _points(features, before, actions)
        memory = cls(actions.shape[1], features, points, changes / units, units, np.array(np.inf, np.float32))
        surprises = []
        for batch in np.array_split(np.arange(len(rows)), len(rows) // _BATCH + 1):
            mean, spread = memory._expect(points[batch], (episode[batch], episode))
            surprises.append(_root_mean_square((memory.changes[batch] - mean) / spread))
        # Below 1, what happened lies within the usual spread.
        threshold = max(np.quantile(np.concatenate(surprises), 1 - false_cuts, method="higher"), 1)
        return replace(memory, threshold=np.array(threshold, np.float32))

    def surprise(self, before: Floats, blocks: Floats, after: Floats) -> float:
        """In standard deviations. `blocks`, (K, stride, A), ran between the two observations, each (C,)."""
        with np.errstate(all="ignore"):
            expected: Floats = before[None].astype(np.float32)
            leeway = np.zeros_like(self.units)
            for actions in blocks.astype(np.float32):
                mean, spread = self._expect(_points(self.features, expected, actions[None]))
                expected, leeway = expected + mean * self.units, leeway + spread * self.units
            surprise = _root_mean_square((after - expected) / leeway)[0]
        return float(np.nan_to_num(surprise, nan=_LARGEST, posinf=_LARGEST))

    def _expect(
        self, points: Floats, episodes: tuple[Indices, Indices] | None = None
    ) -> tuple[Floats, Floats]:
        """The mean and the spread of the change, each (N, C) in `units`."""
        count = max(1, min(_NEIGHBOURS, len(self.points) // 4))
        changes = self.changes[nearest(points, self.points, count, episodes)]
        return changes.mean(axis=1), changes.std(axis=1) + _LEAST_SPREAD


def _points(scenes: SceneFeatures, observations: Floats, actions: Floats) -> Floats:
    """The state is part of each observation already."""
    return scenes.points(observations, observations[:, :0], actions)


def _root_mean_square(values: Floats) -> Floats:
    return np.sqrt(np.square(values).mean(axis=1))
