"""What can be set in the paper's recipe. Every default is the paper's (Appendix A.2)."""

from typing import Literal

from pydantic import Field

from pav_core.records.settings import Settings
from pav_core.verifier.paper.architecture import Architecture


class PaperSettings(Settings):
    epochs: int | None = Field(100, ge=1, le=100_000, description="passes over the training episodes")
    updates: int | None = Field(
        None, ge=1, le=10**7, description="optimiser steps if `epochs` is null; by default 400 + episodes / 3"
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
    trajectory_weight: float = Field(1.0, ge=0, description="weight of the trajectory loss")
    localization_weight: float = Field(0.01, ge=0, description="weight of the localization loss")
    completion_weight: float = Field(0.25, ge=0, description="weight of the completion loss")
    success_target: float = Field(0.95, gt=0, le=1, description="q that successful blocks are trained to")
    beta: float = Field(0.9, ge=0, le=1, description="score that every executed prefix must reach")
    eta: float = Field(0.5, ge=0, le=1, description="length normalisation: 0 product, 1 geometric mean")
    task_embedding: bool = Field(
        False, description="learn a vector for each task, as the RoboTwin setting does"
    )
    tasks: tuple[str, ...] = Field((), description="the rows of the task embedding; training fills them in")

    def architecture(self, context_dim: int, action_dim: int, stride: int) -> Architecture:
        return Architecture(
            context_dim, action_dim, stride, self.action_offsets, self.direct, len(self.tasks)
        )
