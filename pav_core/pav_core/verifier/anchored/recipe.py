"""The anchored recipe's settings, and its verifier as the selector and the commands meet it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.anchored.cost_table import CostTable
from pav_core.verifier.anchored.model import Model
from pav_core.verifier.card import CARD_FILE, Card, read_weights, write_folder
from pav_core.verifier.features import SceneFeatures
from pav_core.verifier.monitor.alarm import FALSE_ALARMS, MOST_FALSE_ALARMS, Alarm
from pav_core.verifier.monitor.dynamics import DynamicsModel
from pav_core.verifier.verdict import TOLERANCE

_RENAMED = {
    "harms": "hazards",
    "way_scale": "displacement_scale",
    "alarm.sign_weights": "alarm.failure_weights",
}
"""The weights whose names were others in format 2."""


class AnchoredSettings(Settings):
    seed: int = Field(
        7, ge=0, lt=2**31, description="fixes the landmarks, the folds and the posterior's draws"
    )
    tolerance: float = Field(
        TOLERANCE, ge=0, le=0.2, description="chance of success that may be given up for fewer queries"
    )
    direct: bool = Field(False, description="judge every block by the present scene, without predicting")
    price: float = Field(
        0.0,
        ge=0,
        le=1,
        description="chance of success that a query is worth; 0 is the baseline. Training sets it",
    )
    extra_queries: float = Field(
        0.03,
        ge=0,
        le=1,
        description="aim for the share of queries that cuts add to undisturbed episodes; 0 for no cut",
    )
    false_alarms: float = Field(
        FALSE_ALARMS,
        ge=0,
        le=MOST_FALSE_ALARMS,
        description="share of successful episodes that may raise the alarm; 0 for no alarm",
    )


@dataclass(frozen=True)
class AnchoredRecipe:
    """Starts from `--baseline`, and leaves it only where the rollouts show that little is lost."""

    name: ClassVar[str] = "anchored"
    settings_type: ClassVar[type[AnchoredSettings]] = AnchoredSettings
    operating_point_name: ClassVar[str] = "price"

    settings: AnchoredSettings

    @property
    def candidates(self) -> tuple[float, ...]:
        """Around the price that training found most promising."""
        prices = (factor * self.settings.price for factor in (0.125, 0.25, 0.5, 1, 2, 4))
        return tuple(dict.fromkeys(min(1, float(f"{price:.3g}")) for price in prices))

    def task_row(self, task: str) -> None:
        """It tells the task by the context."""

    def choose(self, outputs: CostTable, stride: int, operating_point: float) -> Choice:
        return outputs.choice(operating_point)


@dataclass(frozen=True)
class AnchoredVerifier:
    model: Model
    recipe: AnchoredRecipe
    card: Card
    dynamics: DynamicsModel | None = None
    """For the cut. `add_watch` gives it this and the alarm."""
    alarm: Alarm | None = None

    @classmethod
    def load(cls, folder: Path, card: Card) -> "AnchoredVerifier":
        recipe = AnchoredRecipe(parse_settings(AnchoredSettings, card.settings, str(folder / CARD_FILE)))
        weights = {_RENAMED.get(name, name): values for name, values in read_weights(folder, card).items()}
        try:
            model = Model.of(
                card.baseline, card.stride, card.chunk_length, weights, direct=recipe.settings.direct
            )
            if not card.baseline:
                raise ValueError("it names no baseline")
            action = model.motion.action_scale[None].repeat(card.chunk_length, axis=0)
            model(model.features.context_mean, action, model.features.state_mean).choice(1)
            dynamics = _part(DynamicsModel, "cut", weights) if card.watch_source else None
            has_alarm = recipe.settings.false_alarms and "alarm.scores" in weights
            alarm = _part(Alarm, "alarm", weights) if has_alarm else None
        except (TypeError, ValueError, LookupError):
            raise PavError(
                f"{folder / CARD_FILE} does not describe the weights beside it",
                "Copy the whole verifier folder again, or make a new one with `pav train`",
            ) from None
        return cls(model, recipe, card, dynamics, alarm)

    def save(self, folder: Path) -> None:
        parts = _arrays("cut", self.dynamics) | _arrays("alarm", self.alarm)
        write_folder(folder, self.card, self.model.weights() | parts)

    def scorer(self, device: str = "cpu") -> Model:
        """It is a few small products, which no GPU would speed up."""
        return self.model

    def check_operating_point(self, value: float) -> None:
        parse_settings(AnchoredSettings, {"price": value}, "The operating point")

    def check_policy(self, policy: PolicyInfo) -> None:
        self.card.check_policy(policy)

    def check_contexts(self, source: str, fingerprint: str, context_dim: int) -> None:
        self.card.check_contexts(source, fingerprint, context_dim)


def _arrays(prefix: str, part: DynamicsModel | Alarm | SceneFeatures | None) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for field in fields(part) if part else ():
        name, value = f"{prefix}.{field.name}", getattr(part, field.name)
        arrays |= {name: value} if isinstance(value, np.ndarray) else _arrays(name, value)
    return arrays


def _part(kind: Any, prefix: str, weights: Mapping[str, NDArray[Any]]) -> Any:
    """The inverse of `_arrays`."""
    names = {f"{prefix}.{field.name}": field.type for field in fields(kind)}
    return kind(
        *(_part(own, name, weights) if own is SceneFeatures else weights[name] for name, own in names.items())
    )
