"""The verifier folder: weights in safetensors and a card in JSON."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import Field
from safetensors import SafetensorError
from torch import Tensor

from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file
from pav_core.records.limits import MAX_ACTION_DIM, MAX_CONTEXT_DIM, MAX_STRIDE, MAX_TRAINING_CHUNK_LENGTH
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.network import Network
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.registry import make_recipe

FORMAT_VERSION = 1
CARD_FILE = "verifier.json"
WEIGHTS_FILE = "weights.safetensors"
MAX_CARD_BYTES = 16 * 2**20
MAX_CHUNK_LENGTH = MAX_TRAINING_CHUNK_LENGTH

_RESTORE = "Copy the whole verifier folder again, or make a new one with `pav train`"
_log = logging.getLogger(__name__)


class Card(Settings):
    """All that is known of a verifier beside its weights, which hold the statistics."""

    format_version: int = FORMAT_VERSION
    recipe: str
    settings: dict[str, Any]
    context_dim: int = Field(ge=1, le=MAX_CONTEXT_DIM)
    action_dim: int = Field(ge=1, le=MAX_ACTION_DIM)
    stride: int = Field(ge=1, le=MAX_STRIDE)
    chunk_length: int = Field(ge=1, le=MAX_CHUNK_LENGTH)
    """Of the longest chunk that it was trained on."""
    policy_fingerprint: str
    operating_point: float
    operating_point_source: str = "the recipe's setting"
    epoch: int = 0
    validation_loss: float = 0.0
    weights_sha256: str = ""
    trained_on: dict[str, list[str]] = Field(default_factory=dict)
    """Initial-state ids by task, of the training and validation episodes."""
    tuned_on: dict[str, list[str]] = Field(default_factory=dict)


@dataclass(frozen=True)
class TrainedVerifier:
    network: Network
    recipe: Recipe[Any, Any]
    card: Card

    def check_operating_point(self, value: float) -> None:
        settings = {self.recipe.operating_point_name: value}
        parse_settings(self.recipe.settings_type, settings, "The operating point")

    def check_policy(self, policy: PolicyInfo) -> None:
        """Refuse a policy other than the one that the verifier was trained for."""
        if "context" not in policy.signals:
            raise PavError(
                f"Policy {policy.name} gives no context, which the verifier needs",
                "Serve the policy with `pav serve`, or choose another selector",
            )
        self.check_contexts(f"policy {policy.name}", policy.fingerprint, policy.context_dim)

    def check_contexts(self, source: str, fingerprint: str, context_dim: int) -> None:
        """Refuse contexts of another policy. An empty fingerprint or a width of 0 stands for unknown."""
        own = self.card.policy_fingerprint
        if context_dim not in (0, self.card.context_dim):
            difference = f"a context {self.card.context_dim} wide, against {context_dim}"
        elif own and fingerprint and own != fingerprint:
            difference = f"fingerprint {own}, against {fingerprint}"
        else:
            if not (own and fingerprint):
                _log.warning("Without both fingerprints, nothing shows that the verifier fits %s.", source)
            return
        raise PavError(
            f"The verifier was made for another policy: {difference} for {source}",
            "Use the policy that it was trained for, or run `pav train` on this policy's episodes",
        )


def save_verifier(folder: Path, verifier: TrainedVerifier) -> None:
    weights = safetensors.torch.save(verifier.network.state_dict())
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / WEIGHTS_FILE, weights)
    _write_card(folder, verifier.card, weights_sha256=hashlib.sha256(weights).hexdigest())


def store_operating_point(
    folder: Path, value: float, source: str, tuned_on: Mapping[str, Iterable[str]]
) -> None:
    """`source` says how `value` was chosen, and `tuned_on` gives the initial-state ids used, by task."""
    verifier = load_verifier(folder)
    verifier.check_operating_point(value)
    earlier = verifier.card.tuned_on
    states = {task: sorted({*earlier.get(task, ()), *ids}) for task, ids in tuned_on.items()}
    _write_card(
        folder, verifier.card, operating_point=value, operating_point_source=source, tuned_on=earlier | states
    )


def load_verifier(folder: Path) -> TrainedVerifier:
    card = read_card(folder)
    recipe = make_recipe(card.recipe, card.settings, str(folder / CARD_FILE))
    with torch.random.fork_rng(devices=[]):
        network = recipe.build_network(card.context_dim, card.action_dim, card.stride)
    network.load_state_dict(_read_weights(folder / WEIGHTS_FILE, network.state_dict(), card.weights_sha256))
    verifier = TrainedVerifier(network.eval(), recipe, card)
    verifier.check_operating_point(card.operating_point)
    return verifier


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    if not path.is_file():
        raise PavError(
            f"There is no verifier in {folder}: {CARD_FILE} is missing",
            "Name the folder that `pav train --out` wrote",
        )
    if path.stat().st_size > MAX_CARD_BYTES:
        raise PavError(f"{path} is larger than {MAX_CARD_BYTES // 2**20} MiB", _RESTORE)
    try:
        values = json.loads(path.read_bytes())
        version = values["format_version"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise PavError(f"{path} is cut short or damaged", _RESTORE) from None
    if version != FORMAT_VERSION:
        raise PavError(
            f"{path} has format version {version!r:.20}, and this release reads {FORMAT_VERSION}",
            "Update PAV",
        )
    try:
        return parse_settings(Card, values, str(path))
    except PavError as error:
        raise PavError(error.cause, _RESTORE) from None


def _write_card(folder: Path, card: Card, **changes: Any) -> None:
    replace_file(
        folder / CARD_FILE, card.model_copy(update=changes).model_dump_json(indent=1).encode() + b"\n"
    )


def _read_weights(path: Path, expected: Mapping[str, Tensor], sha256: str) -> dict[str, Tensor]:
    if not path.is_file():
        raise PavError(f"{path} is missing", _RESTORE)
    if path.stat().st_size > 2**20 + 2 * sum(tensor.nbytes for tensor in expected.values()):
        raise PavError(f"{path} is far larger than the network that {CARD_FILE} describes", _RESTORE)
    content = path.read_bytes()
    try:
        weights = safetensors.torch.load(content)
    except SafetensorError:
        raise PavError(f"{path} is cut short or damaged", _RESTORE) from None
    for name, tensor in expected.items():
        if name not in weights:
            raise PavError(f"{path} lacks the weight {name}", _RESTORE)
        if weights[name].shape != tensor.shape:
            sizes = f"{tuple(weights[name].shape)}, but {CARD_FILE} calls for {tuple(tensor.shape)}"
            raise PavError(f"{path}: {name} has size {sizes}", _RESTORE)
    if weights.keys() != expected.keys() or hashlib.sha256(content).hexdigest() != sha256:
        raise PavError(f"{path} is damaged, or belongs with another {CARD_FILE}", _RESTORE)
    return weights
