"""What a recipe gives to training, to the selector and to `pav diagnose`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, Literal, TypeVar

from pydantic import Field
from torch import Tensor, nn

from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.proposal import Choice
from pav_core.records.settings import Settings
from pav_core.rollouts.batch import Batch
from pav_core.verifier.network import Network


class TrainingSettings(Settings):
    """What every recipe can set, with the paper's values. The loss NAME has the weight `NAME_weight`."""

    epochs: int | None = Field(100, ge=1, le=100_000, description="passes over the training episodes")
    updates: int | None = Field(
        None, ge=1, le=10**7, description="optimiser steps if `epochs` is null; by default, by the episodes"
    )
    seed: int = Field(7, ge=0, lt=2**31, description="fixes the split, the first weights and the batches")
    batch_episodes: int = Field(8, ge=1, le=256, description="episodes in a batch")
    learning_rate: float = Field(3e-4, gt=0, le=1, description="AdamW's constant learning rate")
    weight_decay: float = Field(1e-4, ge=0, le=1, description="AdamW's weight decay")
    gradient_norm: float = Field(5.0, gt=0, description="gradients are clipped to this norm")
    validation_share: float = Field(
        0.14, ge=0, lt=0.5, description="share of each task's initial states that chooses the best epoch"
    )
    test_share: float = Field(
        0.16, ge=0, lt=0.5, description="share of each task's initial states that training never sees"
    )
    balance_outcomes: bool = Field(
        True, description="give successes and failures equal weight, in sampling and in validation"
    )
    keep: Literal["best", "last"] = Field("best", description="which epoch's weights to keep")
    threads: int = Field(1, ge=1, le=256, description="CPU threads; results differ in rounding with this")
    action_offsets: bool = Field(False, description="read joint targets as offsets from the current joints")
    direct: bool = Field(False, description="score without predicting, so without alignment and swap")
    alignment_weight: float = Field(1.0, ge=0, description="weight of the alignment loss")
    swap_weight: float = Field(1.0, ge=0, description="weight of the swap loss")
    swap_margin: float = Field(0.1, ge=0, le=2, description="cosine by which executed actions must win")


class Objective(nn.Module):
    """Trains the network that it holds. Whatever else it holds is saved for resuming, and not deployed."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Unweighted scalar losses by name."""
        raise NotImplementedError

    def validation_losses(self, batch: Batch) -> Tensor:
        """(E,): each episode's share of the criterion whose lowest value marks the best epoch."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Called without gradients after each step of the optimiser."""


S = TypeVar("S", bound=TrainingSettings)
N = TypeVar("N", bound=Network)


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

    @abstractmethod
    def build_network(self, context_dim: int, action_dim: int, stride: int) -> N: ...

    @abstractmethod
    def build_objective(self, network: N) -> Objective: ...

    @abstractmethod
    def choose(self, outputs: Floats, stride: int, operating_point: float) -> Choice:
        """The choice for the network's `outputs` on one chunk, (K, ...)."""

    @abstractmethod
    def success_estimates(self, outputs: Floats) -> Floats:
        """(K,): the chance of success after each prefix, as `outputs`, (K, ...), put it."""
