"""The anchored verifier at work: from a query to the harm that each prefix would do, and on to a horizon."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.arrays import Floats, Indices
from pav_core.records.proposal import Choice
from pav_core.rollouts.usable import hold_last
from pav_core.verifier.anchored.candidates import candidate_horizons
from pav_core.verifier.anchored.harms import PREDICTED_PLACES, Pace, block_count, doses
from pav_core.verifier.anchored.scenes import SceneFeatures


class Outlook(NamedTuple):
    """What N queries promise. Harm is in chance of success, and K counts `block_count`'s blocks."""

    baseline: int
    stride: int
    chunk_length: int
    harms: Floats
    """(N, kinds, K): of one dose in each block."""
    alive: Floats
    """(N, K): the chance that the episode lasts into each block."""
    bounds: Indices
    """(N, 2): the shortest and the longest horizon of which the rollouts say anything."""
    values: Floats
    """(N,): the chance of success."""

    def horizons(self, price: float) -> Indices:
        """(N,): the horizons that do least harm, if each query costs `price` besides."""
        candidates = candidate_horizons(self.baseline, self.stride, self.chunk_length)
        if not price:
            return np.full(len(self.alive), min(self.baseline, self.chunk_length))
        dose, steps = (each[..., candidates - 1] for each in doses(*self[:3]))
        allowed = (self.bounds[:, :1] <= candidates) & (candidates <= self.bounds[:, 1:])
        allowed[:, -1] |= ~allowed.any(axis=1)
        costs = self.harms.reshape(len(allowed), -1) @ dose.reshape(-1, len(candidates))
        costs += price * self.alive[:, candidates // self.stride]
        # A longer prefix also gets more steps done. Each is worth what it would cost at its own best horizon.
        if_repeated = self.harms.transpose(0, 2, 1) @ dose.sum(axis=1) + price * self.alive[..., None]
        worth = np.where(allowed[:, None], if_repeated / candidates, np.inf).min(axis=2) @ steps
        return candidates[np.where(allowed, worth - costs, -np.inf).argmax(axis=1)]

    def choice(self, price: float) -> Choice:
        """For a single query. A prefix's score is 1 less the harm that its age does."""
        horizon = int(self.horizons(price)[0])
        ageing = np.einsum("ck,ckh->h", self.harms[0, :-1], doses(*self[:3])[0][:-1])
        kept = np.clip(1 - ageing, 0, 1)
        scores = kept[min(self.stride, len(kept)) - 1 :: self.stride]
        q = 1 + np.diff(scores, prepend=1)
        return Choice(horizon, q, scores, float(kept[horizon - 1]), value=float(self.values[0]))


@dataclass(frozen=True)
class Model:
    baseline: int
    stride: int
    chunk_length: int
    features: SceneFeatures
    pace: Pace
    place_weights: Floats
    """(F, predicted places x K)."""
    task_weights: Floats
    """(F, tasks)."""
    value_weights: Floats
    """(F,)."""
    harms: Floats
    """(tasks, kinds, places): the chance of success that one dose takes."""
    bounds: Indices
    """(tasks, 2)."""
    farthest: Floats
    """(): a scene farther than this from every landmark is unknown, and gets the baseline."""

    def __call__(self, context: ArrayLike, chunk: ArrayLike, state: ArrayLike, task: None = None) -> Outlook:
        """From (C,), (H, A) and (S,)."""
        contexts, chunks, states = (np.asarray(one, np.float32)[None] for one in (context, chunk, state))
        self._check(contexts[0], chunks[0], states[0])
        length = min(chunks.shape[1], self.chunk_length)
        chunks = hold_last(chunks, self.chunk_length)
        with np.errstate(all="ignore"):
            features, distances = self.features(contexts, states, chunks)
        if not np.isfinite(features).all():
            raise ValueError("its values are too large")
        predicted = (features @ self.place_weights).reshape(1, PREDICTED_PLACES, -1)
        places = self.pace.places(predicted, chunks, self.stride)[..., : block_count(length, self.stride)]
        tasks = (features @ self.task_weights).argmax(axis=1)
        bounds = np.where(distances[:, None] > self.farthest, self.baseline, self.bounds[tasks])
        values = np.clip(features @ self.value_weights, 0, 1)
        return Outlook(
            self.baseline, self.stride, length, self.harms[tasks] @ places, places[:, 0], bounds, values
        )

    def prepare(self, chunk_length: int) -> None:
        doses(self.baseline, self.stride, min(chunk_length, self.chunk_length))

    def weights(self) -> dict[str, NDArray[Any]]:
        """The arrays by name. The card holds the rest."""
        named = vars(self.features) | vars(self.pace) | vars(self)
        return {name: values for name, values in named.items() if isinstance(values, np.ndarray)}

    @classmethod
    def of(
        cls, baseline: int, stride: int, chunk_length: int, weights: Mapping[str, NDArray[Any]]
    ) -> "Model":
        def arrays(kind: Any) -> dict[str, Any]:
            return {field.name: weights[field.name] for field in fields(kind) if field.name in weights}

        parts = SceneFeatures(**arrays(SceneFeatures)), Pace(**arrays(Pace))
        return cls(baseline, stride, chunk_length, *parts, **arrays(cls))

    def _check(self, context: Floats, chunk: Floats, state: Floats) -> None:
        expected = {
            "context": (context, self.features.context_mean.shape),
            "chunk": (chunk, (max(1, len(chunk)), len(self.pace.action_scale))),
            "state": (state, self.features.state_mean.shape),
        }
        for name, (values, shape) in expected.items():
            if values.shape != shape:
                raise ValueError(f"the {name} has shape {values.shape}, but the verifier takes {shape}")
            if not np.isfinite(values).all():
                raise ValueError(f"the {name} holds a value that is not finite")
