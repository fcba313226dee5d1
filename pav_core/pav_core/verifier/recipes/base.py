"""What a recipe gives to training, to the selector and to `pav diagnose`.

A recipe imports torch only to build its network or objective, so that choosing with it needs none.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.proposal import Choice
from pav_core.verifier.blueprint import Blueprint
from pav_core.verifier.recipes.settings import TrainingSettings

if TYPE_CHECKING:
    from pav_core.verifier.network import Network
    from pav_core.verifier.objective import Objective

S = TypeVar("S", bound=TrainingSettings)
N = TypeVar("N", bound="Network")


class Recipe(ABC, Generic[S, N]):
    name: ClassVar[str]
    settings_type: ClassVar[type[TrainingSettings]]
    operating_point_name: ClassVar[str]
    """The setting that trades queries for success. Its field gives the default and the range."""
    candidates: ClassVar[tuple[float, ...]]
    """Operating points worth trying, from the most queries to the fewest."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    def check_episodes(self, infos: Sequence[EpisodeInfo]) -> None:
        """Refuse episodes that this recipe can learn nothing from."""

    def settings_from(self, infos: Sequence[EpisodeInfo]) -> dict[str, Any]:
        """The settings that follow from the episodes to be trained on."""
        return {}

    def task_row(self, task: str) -> int | None:
        """The task's row in the task embedding; None without an embedding."""
        return None

    def blueprint(self, context_dim: int, action_dim: int, stride: int) -> Blueprint | None:
        """What `build_network` builds, if it is one of PAV's own networks."""
        return None

    @abstractmethod
    def build_network(self, context_dim: int, action_dim: int, stride: int) -> N: ...

    @abstractmethod
    def build_objective(self, network: N) -> "Objective": ...

    @abstractmethod
    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        """The choice for the network's `outputs` on one chunk, (K, ...)."""

    @abstractmethod
    def success_estimates(self, outputs: Floats) -> Floats:
        """(K,): the chance of success after each prefix, as `outputs`, (K, ...), put it."""
