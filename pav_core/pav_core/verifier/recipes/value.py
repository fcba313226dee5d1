"""The value recipe: the paper's predictor, with credit for the outcome passed back from block to block.

Q_k is the chance of success if the robot stops after block k, looks again, and chooses well from then on.
V is that chance for an observed scene. The rule executes the longest prefix whose Q is close to the best.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import HINDSIGHT, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.verifier.blueprint import Blueprint
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.settings import ValueSettings

if TYPE_CHECKING:
    from pav_core.verifier.objective import Objective
    from pav_core.verifier.recipes.value_network import ValueNetwork


class ValueRecipe(Recipe[ValueSettings, "ValueNetwork"]):
    name = "value"
    settings_type = ValueSettings
    operating_point_name = "margin"
    candidates = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05)

    def check_episodes(self, infos: Sequence[EpisodeInfo]) -> None:
        if imported := sum(info.selector == HINDSIGHT for info in infos):
            raise PavError(
                f"{imported} imported episodes lack the policy's queries, which the value recipe needs",
                "Leave them out, or train with --recipe paper",
            )

    def blueprint(self, context_dim: int, action_dim: int, stride: int) -> Blueprint | None:
        if type(self).build_network is not ValueRecipe.build_network:
            return None
        offsets, direct = self.settings.action_offsets, self.settings.direct
        return Blueprint("value", context_dim, action_dim, stride, offsets, direct)

    def build_network(self, context_dim: int, action_dim: int, stride: int) -> "ValueNetwork":
        from pav_core.verifier.recipes.value_network import ValueNetwork

        return ValueNetwork(context_dim, action_dim, stride, self.settings)

    def build_objective(self, network: "ValueNetwork") -> "Objective":
        from pav_core.verifier.recipes.value_network import ValueObjective

        return ValueObjective(network, self.settings)

    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        threshold = float(outputs.max()) - operating_point
        blocks = int(np.flatnonzero(outputs >= threshold)[-1]) + 1
        return Choice(stride * blocks, outputs, outputs, max(threshold, 0))

    def success_estimates(self, outputs: Floats) -> Floats:
        return outputs
