"""VLA-Corrector's model M(z, a): the direction in which the context changes over the next steps."""

from pathlib import Path

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.verifier.card import Card, read_card, read_weights

RECIPE = "corrector"
LAYERS = ("0", "2", "4")
_TINY = 1e-12


class ChangeModel:
    """An MLP with ReLUs on the standardised context and action. Changes are in standard deviations."""

    def __init__(self, card: Card, weights: dict[str, Floats]) -> None:
        self.card = card
        self.lag: int = card.settings["lag"]
        """Steps."""
        self._offsets: bool = card.settings["action_offsets"]
        self._mean, self._deviation = weights["mean"], weights["deviation"]
        self._layers = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in LAYERS]

    @classmethod
    def load(cls, folder: Path) -> "ChangeModel":
        if not folder.is_dir() or (card := read_card(folder)).recipe != RECIPE:
            raise PavError(
                f"{folder} holds no model for selector corrector",
                "Name the folder that `pav train-corrector --out` wrote",
            )
        return cls(card, read_weights(folder, card))

    def check_sizes(self, context: Floats, state: Floats, action: Floats) -> None:
        own = self.card.context_dim, self.card.action_dim
        if (len(context), len(action)) != own or (self._offsets and len(state) != len(action)):
            raise PavError(
                f"The corrector's model takes contexts {own[0]} wide and actions {own[1]}, "
                f"against {len(context)} and {len(action)} with a state of {len(state)}",
                "Run `pav train-corrector` on this policy's episodes",
            )

    def change(self, before: Floats, after: Floats) -> Floats:
        return (after - before) / self._deviation[: len(before)]

    def predict(self, context: Floats, state: Floats, action: Floats) -> Floats:
        """(C,)."""
        return self._activations(context, state, action)[-1]

    def gradient(self, goal: Floats, context: Floats, state: Floats, action: Floats) -> Floats:
        """Of 1 - cos(prediction, `goal`) by the action: (A,)."""
        *hidden, predicted = self._activations(context, state, action)
        length, goal_length = (max(float(np.linalg.norm(one)), _TINY) for one in (predicted, goal))
        gradient = (cosine(predicted, goal) * predicted / length - goal / goal_length) / length
        for (weight, _), below in zip(self._layers[:0:-1], hidden[::-1], strict=True):
            gradient = gradient @ weight * (below > 0)
        return gradient @ self._layers[0][0][:, len(context) :] / self._deviation[len(context) :]

    def _activations(self, context: Floats, state: Floats, action: Floats) -> list[Floats]:
        """Each layer's output, before its ReLU."""
        values = (model_input(context, state, action, self._offsets) - self._mean) / self._deviation
        outputs: list[Floats] = []
        for weight, bias in self._layers:
            outputs.append(weight @ values + bias)
            values = np.maximum(outputs[-1], 0)
        return outputs


def model_input(context: Floats, state: Floats, action: Floats, offsets: bool) -> Floats:
    """(C + A,). Joint targets enter as offsets from the state, which is what the authors' actions are."""
    return np.concatenate([context, action - state if offsets else action], dtype=np.float32)


def cosine(one: Floats, other: Floats) -> float:
    return float(one @ other) / max(float(np.linalg.norm(one) * np.linalg.norm(other)), _TINY)
