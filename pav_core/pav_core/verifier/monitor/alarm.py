"""The failure alarm, calibrated by split conformal prediction as in SAFE (arXiv 2506.09937).

Three signs at each query give the odds of failure: the value, the time spent, and how far the scene lies
from those of successes. An episode's score is the most by which these odds have stood out from a success's
at the same time. The alarm goes off when that passes nearly all the scores of held-out successes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.records.errors import PavError
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import FOLDS, SceneFeatures, regress
from pav_core.verifier.monitor.neighbours import nearest
from pav_core.verifier.usable import hold_last

FALSE_ALARMS, MOST_FALSE_ALARMS = 0.05, 0.5
_FEWEST_TO_LEARN = 10
"""Successes, beside those that are held out."""
_HELD_OUT_SHARE = 0.4
_REMEMBERED = 1500
_TIMES = np.linspace(0, 1, 6)
"""In usual lengths of a success. The band stays level after that, so that time alone raises the alarm."""
_LEAST_SPREAD = 0.2
_PRIOR = np.array([-0.5, 0.5, 0.5, 0])
"""The weights of the standardised signs and of the intercept, where few failures say otherwise."""
_PRIOR_STRENGTH = np.array([1, 1, 1, 0.1])


def held_out_needed(false_alarms: float) -> int:
    """With fewer, even their highest score would be passed too often."""
    return math.ceil(1 / false_alarms - 1 - 1e-9)


def no_alarm(false_alarms: float, successes: int | None = None) -> PavError:
    rate = false_alarms or FALSE_ALARMS
    found = "" if successes is None else f", and the episodes hold {successes}"
    return PavError(
        f"The verifier has no alarm. For {100 * rate:g} % false alarms it takes "
        f"{held_out_needed(rate) + _FEWEST_TO_LEARN} successes{found}",
        "Train recipe anchored on that many, or with a higher `false_alarms` in --config",
    )


@dataclass(frozen=True)
class Alarm:
    features: SceneFeatures
    value_weights: Floats
    """(F,)."""
    points: Floats
    """(M, P): queries of successes."""
    lengths: Floats
    """(M,): the steps that a success usually takes, in the task of each."""
    failure_weights: Floats
    """(4,): from the signs and a 1 to the log-odds of failure."""
    band: Floats
    """(2, times): the mean and the spread of a success's log-odds."""
    scores: Floats
    """(held-out successes,), ascending."""

    @classmethod
    def fit(cls, queries: Queries, false_alarms: float, rng: np.random.Generator) -> "Alarm":
        successes = rng.permutation(np.flatnonzero(queries.success))
        if len(successes) < held_out_needed(false_alarms) + _FEWEST_TO_LEARN:
            raise no_alarm(false_alarms, len(successes))
        count = max(held_out_needed(false_alarms), int(_HELD_OUT_SHARE * len(successes)))
        is_held_out = np.isin(queries.episode, successes[:count])
        success, episode, seen = queries.success[queries.episode], queries.episode, ~is_held_out
        contexts, states, chunks = queries.contexts, queries.states, queries.chunks

        scenes = SceneFeatures.fit(contexts[seen], states[seen], chunks[seen], rng)
        features = scenes(contexts, states, chunks)[0]
        points = scenes.points(contexts, states, chunks)
        fold = (rng.permutation(len(queries.infos)) % FOLDS)[episode]
        usual = _usual_lengths(queries, successes[count:])[episode]
        # A success counts half while it is a usual episode away, so the value also shows progress.
        returns = success * 0.5 ** ((queries.length[episode] - queries.step) / usual)
        weights, unseen = regress(features[seen], returns[seen, None].astype(np.float32), fold[seen])
        values = features @ weights[:, 0]
        values[seen] = unseen[:, 0]

        kept = rng.permutation(np.flatnonzero(seen & success))[:_REMEMBERED]
        likest = kept[nearest(points, points[kept], 1, (episode, episode[kept]))[:, 0]]
        times = queries.step / usual[likest[queries.first]][episode]
        features_of_failure = _failure_features(values, times, points - points[likest])

        # Each episode counts alike, and the successes that are left stand for all of them.
        shares = (
            np.where(success, len(successes) / (len(successes) - count), 1) / np.bincount(episode)[episode]
        )
        failure_weights = _logistic(features_of_failure[seen], ~success[seen], shares[seen])
        odds = features_of_failure @ failure_weights
        band = _band(odds[seen & success], times[seen & success])
        alarm = cls(scenes, weights[:, 0], points[kept], usual[kept], failure_weights, band, np.zeros(0))
        scores = np.maximum.reduceat(alarm.z_score(odds, times), queries.first)
        return replace(alarm, scores=np.sort(scores[successes[:count]]))

    def threshold(self, false_alarms: float) -> float:
        """A success like the held-out ones scores above it with at most this chance."""
        count, needed = len(self.scores), held_out_needed(false_alarms)
        if count < needed:
            raise PavError(
                f"An alarm with {100 * false_alarms:g} % false alarms takes {needed} held-out successes, "
                f"and the verifier has {count}",
                f"Give false_alarms={math.ceil(1000 / (count + 1)) / 1000:g} or more, or train on "
                f"{needed + _FEWEST_TO_LEARN} successes with `false_alarms: {false_alarms:g}` in --config",
            )
        return float(self.scores[min(math.ceil((count + 1) * (1 - false_alarms) - 1e-9), count) - 1])

    def z_score(self, odds: Floats, times: Floats) -> Floats:
        """The spreads by which log-odds lie above those of a success at that time."""
        mean, spread = (np.interp(times, _TIMES, line) for line in self.band)
        return (odds - mean) / spread

    def follow(self, chunk_length: int) -> "AlarmState":
        return AlarmState(self, chunk_length)


class AlarmState:
    """The alarm in one episode."""

    def __init__(self, alarm: Alarm, chunk_length: int) -> None:
        self.worst = -np.inf
        """The episode's score so far."""
        self._alarm, self._chunk_length = alarm, chunk_length
        self._usual_length = 0.0

    def assess(self, step: int, context: ArrayLike, state: ArrayLike, chunk: ArrayLike) -> float:
        """The chance of success, after a query with (C,), (S,) and (H, A)."""
        alarm = self._alarm
        contexts, states, chunks = (np.asarray(one, np.float32)[None] for one in (context, state, chunk))
        inputs = contexts, states, hold_last(chunks, self._chunk_length)
        features, points = alarm.features(*inputs)[0], alarm.features.points(*inputs)
        [likest] = nearest(points, alarm.points, 1)[0]
        self._usual_length = self._usual_length or float(alarm.lengths[likest])  # It tells the task.
        times = np.array([step / self._usual_length])
        odds = (
            _failure_features(features @ alarm.value_weights, times, points - alarm.points[likest])
            @ alarm.failure_weights
        )
        self.worst = max(self.worst, float(alarm.z_score(odds, times)[0]))
        return float(_chance(-odds)[0])


def _failure_features(values: Floats, times: Floats, offsets: Floats) -> Floats:
    """(N, 4). `offsets`, (N, P), lead from the most similar query of a success."""
    strangeness = np.log(np.square(offsets).sum(axis=1) + 1e-3)
    return np.column_stack([values, times, strangeness, np.ones(len(values))])


def _usual_lengths(queries: Queries, successes: Indices) -> Floats:
    """(E,): the median length of `successes` in each episode's task, if it has any."""
    lengths = queries.length.astype(np.float32)
    for task in np.unique(queries.task[successes]):
        lengths[queries.task == task] = np.median(queries.length[successes[queries.task[successes] == task]])
    return lengths


def _logistic(features_of_failure: Floats, failed: NDArray[np.bool_], shares: Floats) -> Floats:
    """Newton's method on the standardised signs. The weights that it gives take them as they are."""
    mean, spread = np.append(features_of_failure.mean(axis=0)[:-1], 0), features_of_failure.std(axis=0)
    spread = np.where(spread > 1e-6, spread, 1)
    standard, weights = (features_of_failure - mean) / spread, np.zeros(len(_PRIOR))
    for _ in range(20):
        chances = _chance(standard @ weights)
        curvature = (standard.T * shares * chances * (1 - chances)) @ standard + np.diag(_PRIOR_STRENGTH)
        slope = standard.T @ (shares * (failed - chances)) - _PRIOR_STRENGTH * (weights - _PRIOR)
        weights += np.linalg.solve(curvature, slope)
    weights /= spread
    weights[-1] -= weights @ mean
    return weights


def _band(odds: Floats, times: Floats) -> Floats:
    closeness = np.exp(-np.square((times - _TIMES[:, None]) / _TIMES[1]) / 2) + 1e-9
    closeness /= closeness.sum(axis=1, keepdims=True)
    mean = closeness @ odds
    spread = np.sqrt((closeness * np.square(odds - mean[:, None])).sum(axis=1))
    return np.array([mean, np.maximum(spread, _LEAST_SPREAD)])


def _chance(odds: Floats) -> Floats:
    return (1 + np.tanh(odds / 2)) / 2
