"""The failure alarm, calibrated by split conformal prediction as in SAFE (arXiv 2506.09937).

At each query, a logistic regression turns three features into the log-odds of failure: the value of the
scene, the time spent, and the distance from the scenes of successes. Its z-score compares that with a success
at the same time, and an episode's score is its highest z-score so far. The alarm goes off when the score
passes nearly all the scores of held-out successes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import FOLDS, FeatureSettings, Ridge, SceneFeatures, kernel_features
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
"""The weights of the standardised features and of the intercept, where few failures say otherwise."""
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
    """(4,): from the three features and a 1 to the log-odds of failure."""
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
        inputs, settings = (queries.contexts, queries.states, queries.chunks), FeatureSettings()  # type: ignore[call-arg]

        scenes = SceneFeatures.fit(*inputs, settings, rng, among=np.flatnonzero(seen))
        points = scenes.points(*inputs)
        features = kernel_features(points, scenes.landmarks)[0]
        fold = (rng.permutation(len(queries.infos)) % FOLDS)[episode]
        usual = np.median(queries.length[successes[count:]])
        # A success counts half while it is a usual episode away, so the value also shows progress.
        returns = success * 0.5 ** ((queries.length[episode] - queries.step) / usual)
        weights, unseen = Ridge(features[seen], fold[seen], settings).fit(
            returns[seen, None].astype(np.float32)
        )
        values = features @ weights[:, 0]
        values[seen] = unseen[:, 0]

        kept = rng.permutation(np.flatnonzero(seen & success))[:_REMEMBERED]
        closest = kept[nearest(points, points[kept], 1, (episode, episode[kept]))[:, 0]]
        times = queries.step / usual
        predictors = _failure_features(values, times, points - points[closest])

        # Each episode counts alike, and the successes that are left stand for all of them.
        shares = (
            np.where(success, len(successes) / (len(successes) - count), 1) / np.bincount(episode)[episode]
        )
        failure_weights = _logistic(predictors[seen], ~success[seen], shares[seen])
        odds = predictors @ failure_weights
        band = _band(odds[seen & success], times[seen & success])
        lengths = np.full(len(kept), usual, np.float32)
        alarm = cls(scenes, weights[:, 0], points[kept], lengths, failure_weights, band, np.zeros(0))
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
        """The standard deviations by which log-odds lie above those of a success at that time."""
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
        points = alarm.features.points(contexts, states, hold_last(chunks, self._chunk_length))
        features = kernel_features(points, alarm.features.landmarks)[0]
        [closest] = nearest(points, alarm.points, 1)[0]
        self._usual_length = self._usual_length or float(alarm.lengths[closest])
        times = np.array([step / self._usual_length])
        odds = (
            _failure_features(features @ alarm.value_weights, times, points - alarm.points[closest])
            @ alarm.failure_weights
        )
        self.worst = max(self.worst, float(alarm.z_score(odds, times)[0]))
        return float(_chance(-odds)[0])


def _failure_features(values: Floats, times: Floats, offsets: Floats) -> Floats:
    """(N, 4). `offsets`, (N, P), lead from the most similar query of a success."""
    strangeness = np.log(np.square(offsets).sum(axis=1) + 1e-3)
    return np.column_stack([values, times, strangeness, np.ones(len(values))])


def _logistic(predictors: Floats, failed: NDArray[np.bool_], shares: Floats) -> Floats:
    """The most probable weights, for `predictors` as they are. The prior is on the standardised ones."""
    from scipy.optimize import minimize  # Deployment needs no SciPy.

    mean, spread = np.append(predictors.mean(axis=0)[:-1], 0), predictors.std(axis=0)
    spread = np.where(spread > 1e-6, spread, 1)
    standard = (predictors - mean) / spread

    def loss(weights: Floats) -> float:
        odds = standard @ weights
        return float(
            shares @ (np.logaddexp(0, odds) - failed * odds) + _PRIOR_STRENGTH @ (weights - _PRIOR) ** 2 / 2
        )

    weights: Floats = minimize(loss, _PRIOR).x / spread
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
