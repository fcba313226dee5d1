"""Kernel features of a query, and ridge regression on them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pav_core.records.arrays import Floats, Indices
from pav_core.records.settings import Settings

FOLDS = 5
# These two fix the layout of stored weights.
_PLAN_POINTS = 10
_INTERCEPT = 10.0
"""The value of the constant feature. It is large, so that the ridge penalty barely touches its weight."""
_BATCH = 2048


class FeatureSettings(Settings):
    scene_components: int = Field(48, ge=1, le=1024, description="principal components of context and state")
    plan_components: int = Field(24, ge=1, le=1024, description="principal components of the chunk")
    landmarks: int = Field(400, ge=1, le=4000, description="recorded queries on which kernels are centred")
    sampled_rows: int = Field(3000, ge=10, description="queries from which components and scales are taken")
    penalties: tuple[float, ...] = Field(
        (0.01, 0.1, 1.0, 10.0, 100.0), min_length=1, description="ridge penalties, chosen on a held-out fold"
    )


@dataclass(frozen=True)
class SceneFeatures:
    """Projects the scene and the plan onto their principal components, which make a query's *point*."""

    context_mean: Floats
    state_mean: Floats
    scene_axes: Floats
    plan_mean: Floats
    plan_axes: Floats
    landmarks: Floats
    """(L, P): the points of some recorded queries."""

    @classmethod
    def fit(
        cls,
        contexts: Floats,
        states: Floats,
        chunks: Floats,
        settings: FeatureSettings,
        rng: np.random.Generator,
        among: Indices | None = None,
    ) -> "SceneFeatures":
        """From (N, C), (N, S) and (N, H, A), or from the rows `among` them."""
        rows = rng.permutation(np.arange(len(contexts)) if among is None else among)[: settings.sampled_rows]
        scenes, plans = np.hstack([contexts[rows], states[rows]]), _plans(chunks[rows])
        scene_mean, scene_axes = principal_axes(scenes, settings.scene_components, rng)
        plan_mean, plan_axes = principal_axes(plans, settings.plan_components, rng)
        scenes, plans = scenes[: settings.landmarks] - scene_mean, plans[: settings.landmarks] - plan_mean
        context_mean, state_mean = np.split(scene_mean, [contexts.shape[1]])
        landmarks = np.hstack([scenes @ scene_axes, plans @ plan_axes])
        return cls(context_mean, state_mean, scene_axes, plan_mean, plan_axes, landmarks)

    def points(self, contexts: Floats, states: Floats, chunks: Floats) -> Floats:
        """(N, P)."""
        if len(contexts) > _BATCH:
            batches = (slice(first, first + _BATCH) for first in range(0, len(contexts), _BATCH))
            return np.concatenate([self.points(contexts[one], states[one], chunks[one]) for one in batches])
        scenes = np.concatenate([contexts - self.context_mean, states - self.state_mean], axis=1)
        plans = _plans(chunks) - self.plan_mean
        return np.concatenate([scenes @ self.scene_axes, plans @ self.plan_axes], axis=1)


def kernel_features(points: Floats, landmarks: Floats) -> tuple[Floats, Floats]:
    """The features, (N, L + P + 1), and each point's squared distance to its nearest landmark.

    The features of a point x are exp(-|x - l|^2 / 2) for each landmark l, then x itself, then a constant.
    """
    lengths = np.einsum("np,np->n", points, points)[:, None] + np.einsum("lp,lp->l", landmarks, landmarks)
    distances = np.maximum(lengths - 2 * points @ landmarks.T, 0)
    features = [np.exp(distances * -0.5), points, np.full((len(points), 1), _INTERCEPT, np.float32)]
    return np.concatenate(features, axis=1, dtype=np.float32), distances.min(axis=1)


class Ridge:
    """Ridge regressions on one set of features, with predictions that are held out by fold.

    It keeps each fold's Gram matrix, so a further target or penalty costs only a small solve.
    """

    def __init__(
        self,
        features: Floats,
        fold: Indices,
        settings: FeatureSettings,
        known: NDArray[np.bool_] | None = None,
    ) -> None:
        """`features` are (N, F). Only the `known` rows are fitted."""
        self._features, self._fold, self._penalties = features, fold, settings.penalties
        self._rows = [(fold == index) & (True if known is None else known) for index in range(FOLDS)]
        self._grams = np.array([(part := features[rows].astype(np.float64)).T @ part for rows in self._rows])

    def fit(self, targets: Floats) -> tuple[Floats, Floats]:
        """The weights, (F, T), and for each row a prediction, (N, T), that never saw the row's fold."""
        weights, without_fold = self.fit_folds(targets)
        predictions = np.zeros(targets.shape, np.float32)
        for index in range(FOLDS):
            predictions[self._fold == index] = self._features[self._fold == index] @ without_fold[index]
        return weights, predictions

    def fit_folds(self, targets: Floats) -> tuple[Floats, Floats]:
        """The weights from all rows, (F, T), and from all but each fold, (`FOLDS`, F, T)."""
        features, first = self._features, self._rows[0]
        moments = np.array([features[rows].T.astype(np.float64) @ targets[rows] for rows in self._rows])

        def solve(penalty: float, left_out: int | None = None) -> Floats:
            used = [index for index in range(FOLDS) if index != left_out]
            gram = self._grams[used].sum(axis=0) + penalty * np.eye(features.shape[1])
            return np.linalg.solve(gram, moments[used].sum(axis=0)).astype(np.float32)

        best = min(
            self._penalties, key=lambda p: np.square(features[first] @ solve(p, 0) - targets[first]).sum()
        )
        return solve(best), np.array([solve(best, index) for index in range(FOLDS)])


def principal_axes(values: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean, and a projection onto half-whitened principal axes whose variances add up to 1."""
    from sklearn.utils.extmath import randomized_svd  # Slow to import, and only training needs it.

    mean, spread = values.mean(axis=0), values.std(axis=0, dtype=np.float64)
    spread = np.where(spread > 1e-6 * np.maximum(np.abs(mean), 1), spread, np.inf)
    standard = ((values - mean) / spread).astype(np.float32)
    _, singular, directions = randomized_svd(standard, count, n_iter=2, random_state=rng.integers(2**31))
    deviations = singular / np.sqrt(len(values))
    kept = np.flatnonzero(deviations > 1e-3 * max(deviations[0], 1e-3))
    axes = directions[kept].T / np.sqrt(deviations[kept] * deviations[kept].sum())
    return mean, (axes / spread[:, None]).astype(np.float32)


def _plans(chunks: Floats) -> Floats:
    """The first action, and the difference from it to evenly spaced later ones."""
    later = chunks[:, _plan_steps(chunks.shape[1])] - chunks[:, :1]
    return np.concatenate([chunks[:, 0], later.reshape(len(chunks), -1)], axis=1)


@cache
def _plan_steps(chunk_length: int) -> Indices:
    return np.linspace(0, chunk_length - 1, _PLAN_POINTS + 1).astype(np.int64)[1:]
