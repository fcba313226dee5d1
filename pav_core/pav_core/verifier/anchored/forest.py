"""A regression forest that scikit-learn fits, kept as plain arrays so that a decision needs only NumPy."""

from dataclasses import dataclass

import numpy as np

from pav_core.records.arrays import Floats, Indices
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.features import FOLDS


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end. A leaf is its own child."""

    roots: Indices
    """(trees,)."""
    columns: Indices
    """(nodes,), like `thresholds`: an input goes to the second child if that column is above that."""
    thresholds: Floats
    children: Indices
    """(nodes, 2)."""
    values: Floats
    """(nodes, outputs)."""
    depth: int

    @classmethod
    def constant(cls, values: Floats) -> "Forest":
        first = np.zeros(1, np.int64)
        return cls(first, first, np.zeros(1, np.float32), np.zeros((1, 2), np.int64), values[None], 0)

    @classmethod
    def fit(
        cls,
        inputs: Floats,
        targets: Floats,
        fold: Indices,
        settings: AnchoredSettings,
        rng: np.random.Generator,
    ) -> tuple["Forest", Floats]:
        """Extremely randomised trees (Geurts et al., 2006), from (N, F) to (N, outputs).

        Each tree leaves one fold out, so that every row also gets a prediction that never saw its fold.
        """
        from sklearn.ensemble import ExtraTreesRegressor  # Slow to import, and only training needs it.

        trees, held_out = [], np.zeros(targets.shape, np.float32)
        for own in (fold == index for index in range(FOLDS)):
            if own.all() or not own.any():
                continue
            rows = rng.permutation(np.flatnonzero(~own))[: settings.sampled_rows]
            fitted = ExtraTreesRegressor(
                settings.trees // FOLDS,
                max_depth=settings.tree_depth,
                min_samples_leaf=settings.leaf_queries,
                random_state=rng.integers(2**31),
            ).fit(inputs[rows], targets[rows].squeeze())
            held_out[own] = fitted.predict(inputs[own]).reshape(-1, targets.shape[1])
            trees += [one.tree_ for one in fitted.estimators_]
        starts = np.cumsum([0, *(tree.node_count for tree in trees)])
        children = np.vstack([np.column_stack([one.children_left, one.children_right]) for one in trees])
        shifted = children + np.repeat(starts[:-1], np.diff(starts))[:, None]
        forest = cls(
            roots=starts[:-1],
            columns=np.concatenate([tree.feature for tree in trees]).clip(0),
            thresholds=np.concatenate([tree.threshold for tree in trees], dtype=np.float32),
            children=np.where(children < 0, np.arange(starts[-1])[:, None], shifted),
            values=np.concatenate([tree.value[..., 0] for tree in trees], dtype=np.float32),
            depth=max(tree.max_depth for tree in trees),
        )
        return forest, held_out

    def __call__(self, inputs: Floats) -> Floats:
        """(F,) to (outputs,)."""
        nodes = self.roots
        for _ in range(min(self.depth, len(self.columns))):
            nodes = self.children[nodes, (inputs[self.columns[nodes]] > self.thresholds[nodes]).view(np.int8)]
        mean: Floats = self.values[nodes].mean(axis=0)
        return mean
