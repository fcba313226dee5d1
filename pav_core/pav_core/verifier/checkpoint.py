"""A verifier with a network: saved, and loaded without torch until someone asks for the network itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pav_core.policies.base import PolicyInfo
from pav_core.records.settings import parse_settings
from pav_core.verifier.anchored.recipe import AnchoredRecipe, AnchoredVerifier
from pav_core.verifier.blueprint import StoredNetwork
from pav_core.verifier.card import CARD_FILE, Card, read_card, read_weights, write_card, write_folder
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.registry import make_recipe
from pav_core.verifier.runtime.graph import Weights, weights_of
from pav_core.verifier.scorer import Scorer

if TYPE_CHECKING:
    from pav_core.verifier.network import Network


class _BuiltOnDemand:
    """A field that takes a stored network too, and turns it into torch's when it is first read."""

    def __get__(self, verifier: "TrainedVerifier | None", owner: type) -> "Network":
        if verifier is None:
            raise AttributeError("network")  # This tells `dataclass` that the field has no default.
        held: Network | StoredNetwork = vars(verifier)["network"]
        if isinstance(held, StoredNetwork):
            held = vars(verifier)["network"] = _fill(_build(verifier.recipe, verifier.card), held.weights)
        return held

    def __set__(self, verifier: "TrainedVerifier", network: "Network | StoredNetwork") -> None:
        vars(verifier)["network"] = network


@dataclass(frozen=True)
class TrainedVerifier:
    network: _BuiltOnDemand = _BuiltOnDemand()
    recipe: Recipe[Any, Any]  # type: ignore[misc]
    card: Card  # type: ignore[misc]

    def scorer(self, device: str = "cpu") -> Scorer:
        """On the CPU, a verifier that was loaded needs no torch for this."""
        return Scorer(vars(self)["network"] if device == "cpu" else self.network, device=device)

    def check_operating_point(self, value: float) -> None:
        settings = {self.recipe.operating_point_name: value}
        parse_settings(self.recipe.settings_type, settings, "The operating point")

    def check_policy(self, policy: PolicyInfo) -> None:
        self.card.check_policy(policy)

    def check_contexts(self, source: str, fingerprint: str, context_dim: int) -> None:
        self.card.check_contexts(source, fingerprint, context_dim)


AnyVerifier = TrainedVerifier | AnchoredVerifier


def save_verifier(folder: Path, verifier: TrainedVerifier) -> None:
    write_folder(folder, verifier.card, weights_of(verifier.network))


def store_operating_point(
    folder: Path, value: float, source: str, tuned_on: Mapping[str, Iterable[str]]
) -> None:
    """`source` says how `value` was chosen, and `tuned_on` gives the initial-state ids used, by task.

    A verdict on another operating point is dropped.
    """
    verifier = load_verifier(folder)
    verifier.check_operating_point(value)
    states = verifier.card.also_tuned_on(tuned_on)
    changes = {"operating_point": value, "operating_point_source": source, "tuned_on": states}
    if value != verifier.card.operating_point:
        changes |= {"verdict": "", "verdict_reason": ""}
    write_card(folder, verifier.card, **changes)


def load_verifier(folder: Path) -> AnyVerifier:
    card = read_card(folder)
    if card.recipe != AnchoredRecipe.name:
        return load_network_verifier(folder, card)
    verifier = AnchoredVerifier.load(folder, card)
    verifier.check_operating_point(card.operating_point)
    return verifier


def load_network_verifier(folder: Path, card: Card) -> TrainedVerifier:
    recipe = make_recipe(card.recipe, card.settings, str(folder / CARD_FILE))
    network: Network | StoredNetwork
    if blueprint := recipe.blueprint(card.context_dim, card.action_dim, card.stride):
        network = StoredNetwork(blueprint, read_weights(folder, card, blueprint.shapes()))
    else:
        network = _build(recipe, card)
        shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
        _fill(network, read_weights(folder, card, shapes))
    verifier = TrainedVerifier(network, recipe, card)
    verifier.check_operating_point(card.operating_point)
    return verifier


def _build(recipe: Recipe[Any, Any], card: Card) -> "Network":
    import torch

    with torch.random.fork_rng(devices=[]):
        network: Network = recipe.build_network(card.context_dim, card.action_dim, card.stride)
    return network.eval()


def _fill(network: "Network", weights: Weights) -> "Network":
    import torch

    network.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return network
