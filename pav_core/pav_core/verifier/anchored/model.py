"""The anchored recipe behind the interface of every recipe."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.settings import parse_settings
from pav_core.verifier.anchored.format_2 import PooledWeights
from pav_core.verifier.anchored.phases import PHASES
from pav_core.verifier.anchored.reasons import reason
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import QUERY
from pav_core.verifier.anchored.weights import Assessment, Weights
from pav_core.verifier.card import CARD_FILE, RESTORE, Card, read_weights
from pav_core.verifier.dataset import Queries
from pav_core.verifier.interface import Findings, Model, ScoreFunction, TrainingRun
from pav_core.verifier.monitor.monitor import Monitor
from pav_core.verifier.named_arrays import flatten, unflatten
from pav_core.verifier.usable import states_by_task

_UNKNOWN_SCENE = "This scene is unlike those of the rollouts, so the baseline runs."


@dataclass
class AnchoredModel(Model):
    """Starts from `--baseline`, and leaves it only where the rollouts give a reason."""

    name: ClassVar[str] = "anchored"
    settings_type: ClassVar[type[AnchoredSettings]] = AnchoredSettings
    operating_point_name: ClassVar[str] = "price"
    per_task: ClassVar[bool] = True

    card: Card
    settings: AnchoredSettings
    fitted: Weights
    monitor: Monitor

    @classmethod
    def fit(
        cls, records: Iterable[EpisodeRecord], settings: AnchoredSettings, run: TrainingRun
    ) -> "AnchoredModel":
        """`records` are those of one task."""
        from pav_core.verifier.anchored.training import train  # Deployment needs no SciPy.

        queries = Queries.read(records, settings.most_numbers)
        fitted, price, is_recommended, advice = train(queries, run.baseline, settings)
        settings, point = settings.model_copy(update={"price": price}), price * is_recommended

        def horizon_at(row: int) -> int:
            found = fitted.assess(settings, queries.contexts[row], queries.chunks[row], queries.states[row])
            return int(found.table.horizons(point)[0])

        blocks, rates = run.blocks(), (settings.extra_queries, settings.false_alarms)
        monitor = Monitor.fit(
            queries.truncated(fitted.chunk_length), blocks, horizon_at, *rates, settings.seed
        )
        card = Card(
            recipe=cls.name,
            settings=settings.model_dump(mode="json"),
            context_dim=queries.contexts.shape[1],
            action_dim=queries.chunks.shape[2],
            stride=fitted.stride,
            chunk_length=fitted.chunk_length,
            policy_fingerprint=max(info.policy_fingerprint for info in queries.infos),
            context_source=queries.infos[0].context_source,
            watch_source=blocks.source if blocks and monitor.dynamics else "",
            baseline=run.baseline,
            verdict_reason=advice,
            operating_point=point,
            operating_point_source="training's recommendation",
            trained_on=states_by_task(queries.infos),
        )
        return cls(card, settings, fitted, monitor)

    def choose(self, outputs: Assessment, stride: int, operating_point: float) -> Choice:
        """A prefix's score is 1 less the chance of success that its staleness is expected to cost.

        There is no threshold: the choice also weighs the queries that would follow.
        """
        table = outputs.table
        horizon, length = int(table.horizons(operating_point)[0]), table.displacements.shape[1]
        ends = np.arange(min(table.stride, length), length + 1, table.stride)
        scores = np.maximum(1 - table.staleness_costs[0, 0, table.stops.candidates.searchsorted(ends)], 0.0)
        q = 1 + scores - np.concatenate([[1], scores[:-1]])
        why = reason(table, horizon, operating_point) if outputs.is_known else _UNKNOWN_SCENE
        return Choice(horizon, q, scores, value=outputs.value, reason=why)

    @classmethod
    def load(cls, folder: Path, card: Card) -> "AnchoredModel":
        settings = parse_settings(AnchoredSettings, card.settings, str(folder / CARD_FILE))
        arrays = read_weights(folder, card)
        try:
            if "harms" in arrays:
                fitted: Weights = PooledWeights.upgrade(arrays, card)
            else:
                fitted = unflatten(PooledWeights if "task_weights" in arrays else Weights, arrays)
            if not fitted.baseline or fitted.stride != card.stride:
                raise ValueError("the card's baseline or stride is wrong")
            model = cls(card, settings, fitted, Monitor.load(arrays, card, settings.false_alarms))
            model.scorer()
        except (TypeError, ValueError, LookupError):
            raise PavError(f"{folder / CARD_FILE} does not describe the weights beside it", RESTORE) from None
        return model

    def weights(self) -> dict[str, NDArray[Any]]:
        return flatten(self.fitted) | self.monitor.arrays()

    def scorer(self, device: str = "cpu") -> ScoreFunction:
        """A decision is a few small matrix products, which no GPU would speed up."""

        def score(context: ArrayLike, chunk: ArrayLike, state: ArrayLike, task: str = "") -> Assessment:
            return self.fitted.assess(self.settings, context, chunk, state)

        # One decision now fills the caches, so that the first real one is as quick as the others.
        scene, chunk = self.fitted.scene, np.zeros((self.card.chunk_length, self.card.action_dim))
        self.choose(score(scene.context_mean, chunk, scene.state_mean), self.card.stride, 1)
        return score

    def sweep(self, outputs: Sequence[Assessment]) -> Sequence[float]:
        """Around the price that training found most promising. None, if only the baseline is allowed."""
        if outputs and all(one.table.allowed[0, 0].sum() <= 1 for one in outputs):
            return ()
        octaves = range(-6, 7) if outputs else range(-3, 3)
        return list(dict.fromkeys(min(1.0, float(f"{self.settings.price * 2**n:.3g}")) for n in octaves))

    def promising_point(self, recommended: float) -> float:
        """Around the baseline again, rollouts would never try the horizons that a delicate phase needs."""
        return recommended or self.settings.price

    def success_estimate(self, outputs: Assessment, steps: int) -> float:
        return outputs.value

    def findings(self, records: Iterable[EpisodeRecord]) -> Findings:
        phase = PHASES[self.fitted.coefficients[:QUERY].sum(axis=0).argmax()]
        return Findings([f"An old plan costs most {phase}."])
