"""The paper's method behind PAV's interface. Only `fit`, `network` and `findings` need torch."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.records.proposal import Choice
from pav_core.records.settings import nearest, parse_settings
from pav_core.verifier.card import CARD_FILE, Card, read_weights
from pav_core.verifier.interface import Findings, Model, ScoreFunction, TrainingRun
from pav_core.verifier.paper.architecture import Weights
from pav_core.verifier.paper.rule import prefix_scores, select_horizon, spanning_betas
from pav_core.verifier.paper.scorer import ForwardPass, Scorer
from pav_core.verifier.paper.settings import PaperSettings

if TYPE_CHECKING:
    from pav_core.verifier.paper.network import Verifier

_USUAL_BETAS = (0.92, 0.9, 0.88, 0.8, 0.6, 0.3)


class PaperModel(Model):
    """The paper's method, as its Appendix A gives it."""

    name = "paper"
    settings_type = PaperSettings
    operating_point_name = "beta"

    def __init__(self, card: Card, weights: Weights) -> None:
        self.card, self._weights = card, weights
        self.settings = parse_settings(PaperSettings, card.settings, CARD_FILE)
        self.architecture = self.settings.architecture(card.context_dim, card.action_dim, card.stride)

    @classmethod
    def fit(cls, records: Iterable[EpisodeRecord], settings: PaperSettings, run: TrainingRun) -> "PaperModel":
        with needs_extra("paper"):
            from pav_core.verifier.paper.rollout_set import RolloutSet
            from pav_core.verifier.paper.training import tensorboard_curves, train

        curves = tensorboard_curves(run.tensorboard) if run.tensorboard else None
        if run.folder:  # The cache goes there, because the temporary folder is often held in memory.
            run.folder.mkdir(parents=True, exist_ok=True)
        network, card = train(RolloutSet(records, run.folder), settings, run, curves)
        return cls(card, network.weights())

    @classmethod
    def load(cls, folder: Path, card: Card) -> "PaperModel":
        settings = parse_settings(PaperSettings, card.settings, str(folder / CARD_FILE))
        shapes = settings.architecture(card.context_dim, card.action_dim, card.stride).shapes()
        return cls(card, read_weights(folder, card, shapes))

    def weights(self) -> dict[str, Floats]:
        return dict(self._weights)

    def network(self) -> "Verifier":
        """A copy of the model in torch."""
        from pav_core.verifier.paper.network import Verifier

        return Verifier.build(self.architecture, self._weights)

    def scorer(self, device: str = "cpu") -> ScoreFunction:
        """Its outputs are q for each block, (K,)."""
        forward = ForwardPass(self.architecture, self._weights) if device == "cpu" else self.network()
        scorer = Scorer(forward, device=device)
        scorer.prepare(self.card.chunk_length)

        def score(
            context: ArrayLike, chunk: ArrayLike, state: ArrayLike | None = None, task: str = ""
        ) -> Floats:
            return scorer(context, chunk, state, self.task_row(task))

        return score

    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        scores = prefix_scores(outputs, eta=self.settings.eta)
        horizon = select_horizon(outputs, stride=stride, beta=operating_point, eta=self.settings.eta)
        beta = f"beta {operating_point:.4g}"
        if scores[0] < operating_point:
            reason = f"Even the first block scores {scores[0]:.3f}, below {beta}, so only that block runs."
        elif horizon < stride * len(scores):
            reason = f"One more block would bring the score to {scores[horizon // stride]:.3f}, below {beta}."
        else:
            reason = f"Every prefix of the chunk reaches {beta}."
        return Choice(horizon, outputs, scores, operating_point, reason=reason)

    def sweep(self, outputs: Sequence[Floats]) -> Sequence[float]:
        return spanning_betas(outputs, eta=self.settings.eta) or _USUAL_BETAS

    def success_estimate(self, outputs: Floats, steps: int) -> float | None:
        blocks = steps // self.card.stride
        return float(np.prod(outputs[:blocks])) if blocks else None

    def findings(self, records: Iterable[EpisodeRecord]) -> Findings:
        if self.architecture.direct:
            return Findings()
        with needs_extra("paper"):
            from pav_core.verifier.paper.sensitivity import action_sensitivity

        return action_sensitivity(self.network(), records, self.task_row)

    def with_settings(self, values: Mapping[str, object]) -> "PaperModel":
        """A selector may change `eta`, since training does not depend on it."""
        if unknown := sorted(values.keys() - {"eta"}):
            raise PavError(
                f"Selector pav has no setting {unknown[0]!r} with a verifier of recipe {self.name}",
                "Write pav:beta=NUMBER,eta=NUMBER,verifier=FOLDER, or leave any of them out",
            )
        if not values:
            return self
        settings = self.card.settings | {"eta": parse_settings(PaperSettings, values, "Selector pav").eta}
        return PaperModel(self.card.model_copy(update={"settings": settings}), self._weights)

    def task_row(self, task: str) -> int | None:
        """The task's row in the task embedding; None without an embedding."""
        if not (tasks := self.settings.tasks):
            return None
        if task not in tasks:
            raise PavError(
                f"The verifier has no embedding for task {task!r} (nearest: {nearest(task, tasks)!r})",
                "Train it on episodes of that task too, or without `task_embedding`",
            )
        return tasks.index(task)
