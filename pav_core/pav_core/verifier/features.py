"""What a query looks like to a regression, and the regression itself."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pav_core.records.arrays import Floats, Indices

FOLDS = 5
_SCENE_COMPONENTS, _PLAN_COMPONENTS, _LANDMARKS = 48, 24, 400
_PLAN_POINTS = 10
_SAMPLED_ROWS = 3000
_PENALTIES = (0.01, 0.1, 1.0, 10.0, 100.0)
_INTERCEPT = 10.0
"""Large, so that the penalty barely touches it."""


@dataclass(frozen=True)
class SceneFeatures:
    """The leading components of the scene and of the plan, and their closeness to remembered queries."""

    context_mean: Floats
    state_mean: Floats
    scene_axes: Floats
    plan_mean: Floats
    plan_axes: Floats
    landmarks: Floats

    @classmethod
    def fit(
        cls, contexts: Floats, states: Floats, chunks: Floats, rng: np.random.Generator
    ) -> "SceneFeatures":
        rows = rng.permutation(len(contexts))[:_SAMPLED_ROWS]
        scenes, plans = np.hstack([contexts[rows], states[rows]]), _plans(chunks[rows])
        scene_mean, scene_axes = leading_axes(scenes, _SCENE_COMPONENTS, rng)
        plan_mean, plan_axes = leading_axes(plans, _PLAN_COMPONENTS, rng)
        points = np.hstack([(scenes - scene_mean) @ scene_axes, (plans - plan_mean) @ plan_axes])
        context_mean, state_mean = np.split(scene_mean, [contexts.shape[1]])
        return cls(context_mean, state_mean, scene_axes, plan_mean, plan_axes, points[:_LANDMARKS])

    def points(self, contexts: Floats, states: Floats, chunks: Floats) -> Floats:
        """(N, P): the leading components alone."""
        scenes = np.hstack([contexts - self.context_mean, states - self.state_mean]) @ self.scene_axes
        return np.hstack([scenes, (_plans(chunks) - self.plan_mean) @ self.plan_axes])

    def __call__(self, contexts: Floats, states: Floats, chunks: Floats) -> tuple[Floats, Floats]:
        """(N, C), (N, S) and (N, H, A) to features, (N, F), and the squared way to the nearest landmark."""
        return kernel_features(self.points(contexts, states, chunks), self.landmarks)


def kernel_features(points: Floats, landmarks: Floats) -> tuple[Floats, Floats]:
    """From (N, P) to (N, F), and the squared way to the nearest of the `landmarks`."""
    lengths = np.square(points).sum(axis=1, keepdims=True) + np.square(landmarks).sum(axis=1)
    distances = np.maximum(lengths - 2 * points @ landmarks.T, 0)
    features = [np.exp(-distances / 2), points, np.full((len(points), 1), _INTERCEPT, np.float32)]
    return np.hstack(features, dtype=np.float32), distances.min(axis=1)


def regress(
    features: Floats, targets: Floats, fold: Indices, known: NDArray[np.bool_] | None = None
) -> tuple[Floats, Floats]:
    """Ridge weights, (F, T), from the `known` rows, and for each row a prediction that never saw its fold."""
    weights, without_fold = regress_by_fold(features, targets, fold, known)
    predictions = np.zeros(targets.shape, np.float32)
    for index in range(FOLDS):
        predictions[fold == index] = features[fold == index] @ without_fold[index]
    return weights, predictions


def regress_by_fold(
    features: Floats, targets: Floats, fold: Indices, known: NDArray[np.bool_] | None = None
) -> tuple[Floats, Floats]:
    """Ridge weights from all `known` rows, (F, T), and from all but each fold, (`FOLDS`, F, T)."""
    rows = [(fold == index) & (True if known is None else known) for index in range(FOLDS)]
    grams = np.array([(part := features[mask].astype(np.float64)).T @ part for mask in rows])
    moments = np.array([features[mask].T.astype(np.float64) @ targets[mask] for mask in rows])

    def solve(penalty: float, left_out: int | None = None) -> Floats:
        used = [index for index in range(FOLDS) if index != left_out]
        gram = grams[used].sum(axis=0) + penalty * np.eye(features.shape[1])
        return np.linalg.solve(gram, moments[used].sum(axis=0)).astype(np.float32)

    penalty = min(
        _PENALTIES, key=lambda p: np.square(features[rows[0]] @ solve(p, 0) - targets[rows[0]]).sum()
    )
    return solve(penalty), np.array([solve(penalty, index) for index in range(FOLDS)])


def _plans(chunks: Floats) -> Floats:
    """The first action, and the way from it to evenly spaced later ones."""
    later = np.linspace(0, chunks.shape[1] - 1, _PLAN_POINTS + 1).astype(int)[1:]
    return np.hstack([chunks[:, 0], (chunks[:, later] - chunks[:, :1]).reshape(len(chunks), -1)])


def leading_axes(values: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean, and a projection onto half-whitened principal axes whose variances add up to 1."""
    mean, spread = values.mean(axis=0), values.std(axis=0, dtype=np.float64)
    spread = np.where(spread > 1e-6 * np.maximum(np.abs(mean), 1), spread, np.inf)
    standard = ((values - mean) / spread).astype(np.float32)
    # A random sketch with one power step keeps a context of thousands of columns cheap.
    sketch = standard.T @ rng.standard_normal((len(values), min(count + 16, values.shape[1])), np.float32)
    basis = np.linalg.qr(standard.T @ (standard @ np.linalg.qr(sketch)[0]))[0]
    _, singular, directions = np.linalg.svd(standard @ basis, full_matrices=False)
    deviations = singular[:count] / np.sqrt(len(values))
    kept = np.flatnonzero(deviations > 1e-3 * max(deviations[0], 1e-3))
    axes = basis @ directions[kept].T / np.sqrt(deviations[kept] * deviations[kept].sum())
    return mean, (axes / spread[:, None]).astype(np.float32)
