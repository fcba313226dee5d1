"""How a horizon can do harm, and where in an episode.

There are three kinds of harm. A step costs more the older its plan is, by a curve that levels off or by one
that does not; and a query costs something itself, since a fresh plan may hesitate or change its mind.
Each kind may act at any of the `PLACES`. Only the outcomes say how much.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.rollouts.queries import Queries

KINDS = ("levelling", "growing", "query")
_PHASES = 6
_ENDINGS = (0.1, 0.25)
"""Shares of a usual episode's length."""
PLACES = {
    "anywhere": 3.0,
    "at the very end": 1.5,
    "towards the end": 1.5,
    "shortly before failures": 1.5,
    **{f"about {100 * phase // (_PHASES - 1)} % of the way": 0.5 for phase in range(_PHASES)},
    "where the plan is slow": 1.0,
    "where the plan changes sharply": 0.5,
}
"""With the prior odds of each. The last two are read off the chunk; the others are predicted."""
_BLAME_ON_THE_END = 8.0
"""A failure that ends its episode was most likely caused just before, unlike one that runs out of steps."""
PREDICTED_PLACES = len(PLACES) - 2
_LEAST_ALIVE = 0.05
"""An episode may always outlast its predicted end."""


def block_count(chunk_length: int, stride: int) -> int:
    """Blocks that cover the chunk and the query after it."""
    return chunk_length // stride + 1


@cache
def doses(baseline: int, stride: int, chunk_length: int) -> tuple[Floats, Floats]:
    """What each horizon puts into each block: of each kind of harm, (3, K, H), and of steps, (K, H).

    Doubling the baseline adds 1 to a step's mean dose of age. Halving it adds 1 to that of queries.
    """
    blocks = block_count(chunk_length, stride)
    ages, horizons = np.arange(blocks * stride)[:, None], np.arange(1, chunk_length + 1)
    executed, doubled = ages < horizons, np.arange(2 * baseline)
    rows = [
        executed * curve(ages) / (curve(doubled).mean() - curve(doubled[:baseline]).mean())
        for curve in (lambda age: np.log1p(2 * age / baseline), lambda age: age)
    ]
    by_step = np.array([*rows, baseline * (ages == horizons), executed], np.float32)
    by_block = by_step.reshape(len(by_step), blocks, stride, chunk_length).sum(axis=2)
    return by_block[:-1], by_block[-1]


def prior_odds(queries: Queries) -> Floats:
    """(tasks, 2, P): of each place, for the harm of age and for that of queries."""
    failed = ~queries.success
    sudden = np.bincount(queries.task, failed & ~queries.ran_out) / (np.bincount(queries.task, failed) + 1)
    odds = np.tile(list(PLACES.values()), (len(sudden), 2, 1))
    odds[:, 0, 1 : 2 + len(_ENDINGS)] *= 1 + _BLAME_ON_THE_END * sudden[:, None]
    return odds


def places_in_hindsight(queries: Queries, progress: Floats) -> Floats:
    """(N, `PREDICTED_PLACES`, K): how far each block after each query turned out to lie in each place.

    `progress`, (N,) from 0 to 1, is an estimate for the failures, which do not say how far they came.
    """
    stride, episode = queries.stride, queries.episode
    middles = stride * np.arange(block_count(queries.chunk_length, stride)) + (stride - 1) / 2
    steps = queries.step[:, None] + middles
    ends, ended = queries.length[episode, None], ~queries.ran_out[episode, None]
    usual = np.array(
        [
            np.median(lengths) if len(lengths := queries.length[own & ~queries.ran_out]) else 1
            for own in queries.task == np.arange(len(queries.tasks))[:, None]
        ]
    )[queries.task[episode], None]
    alive = np.where(ended, np.clip((ends - steps) / stride + 0.5, 0, 1), 1)
    seen = np.minimum(steps, queries.step[queries.last][episode, None])
    estimated = np.interp(queries.on_one_clock(episode[:, None], seen), queries.clock, progress)
    way = np.where(queries.success[episode, None], steps / ends, estimated + ended * (steps - seen) / usual)
    endings = [ended * np.exp(-np.maximum(ends - steps, 0) / (share * usual)) for share in _ENDINGS]
    endings.append(endings[-1] * ~queries.success[episode, None])
    phases = [np.maximum(0, 1 - np.abs(way.clip(0, 1) * (_PHASES - 1) - phase)) for phase in range(_PHASES)]
    return np.stack([alive, *(alive * place for place in (*endings, *phases))], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Pace:
    """What counts as slow and as sharp in this policy's chunks."""

    action_scale: Floats
    """(A,)."""
    usual: Floats
    """(2,): a block's usual speed, and the largest change of one action in a block that is still usual."""

    @classmethod
    def fit(cls, chunks: Floats, stride: int) -> "Pace":
        spread = chunks.std(axis=(0, 1))
        scale = np.maximum(spread, 0.1 * np.median(spread) + 1e-6)
        speeds, jumps = _moves(chunks[:, : 2 * stride + 1], scale, stride, 2)
        return cls(scale, np.array([np.median(speeds), np.quantile(jumps, 0.8)], np.float32) + 1e-9)

    def places(self, predicted: Floats, chunks: Floats, stride: int) -> Floats:
        """All `PLACES`, (N, P, K), from the predicted ones and the chunks, (N, H, A)."""
        predicted = predicted.clip(0, 1)
        speeds, jumps = _moves(chunks, self.action_scale, stride, predicted.shape[2])
        sharp = np.clip(jumps / self.usual[1] - 1, 0, 1)
        sharp[:, :-1] = np.maximum(sharp[:, :-1], sharp[:, 1:])
        read = predicted[:, :1] * np.stack([np.exp(-speeds / self.usual[0]), sharp], axis=1)
        predicted[:, 0] = np.maximum(predicted[:, 0], _LEAST_ALIVE)
        return np.concatenate([predicted, read], axis=1)


def _moves(chunks: Floats, scale: Floats, stride: int, blocks: int) -> tuple[Floats, Floats]:
    """Each block's speed and its largest change of one action, (N, K). Past the end, the last move holds."""
    moves = np.abs(np.diff(chunks, axis=1, prepend=chunks[:, :1])) / scale
    steps = np.minimum(np.arange(blocks * stride) + 1, moves.shape[1] - 1)
    moves = moves[:, steps].reshape(len(moves), blocks, stride, -1)
    return np.sqrt(np.square(moves.mean(axis=2)).mean(axis=-1)), moves.max(axis=(2, 3))
