"""What can be set in the recipes that train a network."""

from typing import Literal

from pydantic import Field

from pav_core.records.settings import Settings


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


class PaperSettings(TrainingSettings):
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


class ValueSettings(TrainingSettings):
    epochs: int | None = Field(None, ge=1, le=100_000, description="passes; by default enough for `updates`")
    batch_episodes: int = Field(24, ge=1, le=256, description="episodes in a batch")
    learning_rate: float = Field(1e-3, gt=0, le=1, description="AdamW's constant learning rate")
    weight_decay: float = Field(0.05, ge=0, le=1, description="AdamW's weight decay")
    validation_share: float = Field(0.0, ge=0, lt=0.5, description="share of initial states to validate on")
    test_share: float = Field(0.1, ge=0, lt=0.5, description="share of initial states that is never seen")
    balance_outcomes: bool = Field(False, description="equal weight for both outcomes; it would bias Q")
    keep: Literal["best", "last"] = Field("last", description="which epoch's weights to keep")
    action_offsets: bool = Field(True, description="read joint targets as offsets from the current joints")
    prefix_value_weight: float = Field(4.0, ge=0, description="weight of the loss on Q")
    scene_value_weight: float = Field(4.0, ge=0, description="weight of the loss on V")
    discount: float = Field(1.0, gt=0, le=1, description="factor on the value for each block executed")
    query_cost: float = Field(0.003, ge=0, le=0.1, description="value that each query takes away")
    trace: float = Field(0.5, ge=0, le=1, description="share of a later query's surprise that is passed back")
    averaging: float = Field(0.02, gt=0, le=1, description="step of the moving average of the weights")
    dropout: float = Field(0.1, ge=0, lt=1, description="share of the context hidden in training")
    margin: float = Field(0.005, ge=0, le=1, description="chance of success that a longer prefix may give up")
