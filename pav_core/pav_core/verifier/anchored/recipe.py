"""The anchored recipe's settings, and its verifier as the selector and the commands meet it."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.anchored.model import Model, Outlook
from pav_core.verifier.card import CARD_FILE, Card, read_weights
from pav_core.verifier.verdict import TOLERANCE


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

    def choose(self, outputs: Outlook, stride: int, operating_point: float) -> Choice:
        return outputs.choice(operating_point)


@dataclass(frozen=True)
class AnchoredVerifier:
    model: Model
    recipe: AnchoredRecipe
    card: Card

    @classmethod
    def load(cls, folder: Path, card: Card) -> "AnchoredVerifier":
        recipe = AnchoredRecipe(parse_settings(AnchoredSettings, card.settings, str(folder / CARD_FILE)))
        try:
            model = Model.of(card.baseline, card.stride, card.chunk_length, read_weights(folder, card))
            if not card.baseline:
                raise ValueError("it names no baseline")
            action = model.pace.action_scale[None].repeat(card.chunk_length, axis=0)
            model(model.features.context_mean, action, model.features.state_mean).choice(1)
        except (TypeError, ValueError, IndexError):
            raise PavError(
                f"{folder / CARD_FILE} does not describe the weights beside it",
                "Copy the whole verifier folder again, or make a new one with `pav train`",
            ) from None
        return cls(model, recipe, card)

    def scorer(self, device: str = "cpu") -> Model:
        """It is a few small products, which no GPU would speed up."""
        return self.model

    def check_operating_point(self, value: float) -> None:
        parse_settings(AnchoredSettings, {"price": value}, "The operating point")

    def check_policy(self, policy: PolicyInfo) -> None:
        self.card.check_policy(policy)

    def check_contexts(self, source: str, fingerprint: str, context_dim: int) -> None:
        self.card.check_contexts(source, fingerprint, context_dim)
