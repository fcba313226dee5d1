"""The paper's method, as its Appendix A gives it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.settings import nearest
from pav_core.verifier.blueprint import Blueprint
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.settings import PaperSettings
from pav_core.verifier.rule import prefix_scores, select_horizon

if TYPE_CHECKING:
    from pav_core.verifier.network import Verifier
    from pav_core.verifier.objective import Objective


class PaperRecipe(Recipe[PaperSettings, "Verifier"]):
    name = "paper"
    settings_type = PaperSettings
    operating_point_name = "beta"
    candidates = (0.92, 0.91, 0.90, 0.89, 0.88, 0.85)

    def settings_from(self, infos: Sequence[EpisodeInfo]) -> dict[str, Any]:
        # Sorted, as the task numbers of a batch are.
        return {"tasks": tuple(sorted({info.task for info in infos})) if self.settings.task_embedding else ()}

    def task_row(self, task: str) -> int | None:
        if not (tasks := self.settings.tasks):
            return None
        if task not in tasks:
            raise PavError(
                f"The verifier has no embedding for task {task!r} (nearest: {nearest(task, tasks)!r})",
                "Train it on episodes of that task too, or without `task_embedding`",
            )
        return tasks.index(task)

    def blueprint(self, context_dim: int, action_dim: int, stride: int) -> Blueprint | None:
        if type(self).build_network is not PaperRecipe.build_network:
            return None
        offsets, direct, tasks = self.settings.action_offsets, self.settings.direct, len(self.settings.tasks)
        return Blueprint("paper", context_dim, action_dim, stride, offsets, direct, tasks)

    def build_network(self, context_dim: int, action_dim: int, stride: int) -> "Verifier":
        from pav_core.verifier.network import Verifier

        offsets, direct, tasks = self.settings.action_offsets, self.settings.direct, len(self.settings.tasks)
        return Verifier(context_dim, action_dim, stride, offsets=offsets, direct=direct, tasks=tasks)

    def build_objective(self, network: "Verifier") -> "Objective":
        from pav_core.verifier.recipes.paper_objective import PaperObjective

        return PaperObjective(network, self.settings)

    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        eta = self.settings.eta
        horizon = select_horizon(outputs, stride=stride, beta=operating_point, eta=eta)
        return Choice(horizon, outputs, prefix_scores(outputs, eta=eta), operating_point)

    def success_estimates(self, outputs: Floats) -> Floats:
        return np.cumprod(outputs)
