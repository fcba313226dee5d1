"""The files of a verifier folder: a card in JSON, and weights in safetensors."""

import hashlib
import json
import logging
import math
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field
from safetensors import SafetensorError

from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.files import current_file, replace_files
from pav_core.records.limits import MAX_ACTION_DIM, MAX_CONTEXT_DIM, MAX_STRIDE, MAX_TRAINING_CHUNK_LENGTH
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.mixture import robot_family
from pav_core.verifier.verdict import DEPLOY, MORE_ROLLOUTS

FORMAT_VERSION = 3
"""Version 2 has one rule for every task. Version 1 also has no baseline, verdict or context source."""
NO_MODEL = "fixed"
"""The recipe of a folder in which every task runs a fixed horizon. It has no weights."""
CARD_FILE = "verifier.json"
WEIGHTS_FILE = "weights.safetensors"
MAX_CARD_BYTES = 16 * 2**20
MAX_WEIGHTS_BYTES = 2**30

Shapes = Mapping[str, tuple[int, ...]]

RESTORE = "Copy the whole verifier folder again, or make a new one with `pav train`"
_VERDICT = "^(deploy|more rollouts|keep fixed:[1-9][0-9]{0,5})?$"
_log = logging.getLogger(__name__)


class PolicyFacts(Protocol):
    """The part of a `PolicyInfo` that a verifier checks."""

    @property
    def name(self) -> str: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def signals(self) -> frozenset[str]: ...
    @property
    def context_dim(self) -> int: ...


class OperatingPoint(NamedTuple):
    value: float
    mean_horizon: float | None
    """Steps for each query, estimated on recorded queries; None if there were none."""


class TaskRule(Settings):
    """How one task's horizons are chosen, and what is known of that."""

    baseline: int = Field(default=0, ge=0)
    """The fixed horizon that it is to replace; 0 if none was named."""
    horizon: int = Field(default=0, ge=0)
    """If above 0, the rule is this fixed horizon, and it has no model."""
    model: str = Field(default="", pattern="^([0-9a-f]{12})?$")
    """The folder under models/ that holds its model; empty for the model beside this card."""
    operating_point: float = 0.0
    operating_point_source: str = ""
    points: tuple[OperatingPoint, ...] = ()
    """A few distinct operating points, from cautious to bold."""
    verdict: str = Field(default="", pattern=_VERDICT)
    """Empty if it has not been judged."""
    reason: str = ""

    @property
    def kept_horizon(self) -> int:
        """N if the verdict is `keep fixed:N`, and otherwise 0."""
        return int(self.verdict.partition(":")[2] or 0)


class Card(Settings):
    """Each task's rule, and all that is known of the model whose weights lie beside the card.

    That model is the first task's. `baseline` and `operating_point` are the first task's too, and `verdict`
    sums up those of all tasks.
    """

    format_version: int = FORMAT_VERSION
    recipe: str
    settings: dict[str, Any]
    context_dim: int = Field(ge=1, le=MAX_CONTEXT_DIM)
    action_dim: int = Field(ge=1, le=MAX_ACTION_DIM)
    stride: int = Field(ge=1, le=MAX_STRIDE)
    chunk_length: int = Field(ge=1, le=MAX_TRAINING_CHUNK_LENGTH)
    """The actions of a chunk that the model was trained on."""
    policy_fingerprint: str
    robot: str = ""
    control_rate: float = Field(default=0.0, ge=0)
    """Hz; 0 if it is not known."""
    context_source: str = ""
    """How the contexts were made; empty for the policy's own."""
    watch_source: str = ""
    """What builds the cheap observation for the checks in mid-prefix; empty if it makes none."""
    baseline: int = Field(default=0, ge=0)
    verdict: str = Field(default="", pattern=_VERDICT)
    """`deploy`, `more rollouts` or `keep fixed:N`; empty if it has not been judged."""
    verdict_reason: str = ""
    operating_point: float
    operating_point_source: str = "the recipe's setting"
    epoch: int = 0
    validation_loss: float = 0.0
    weights_sha256: str = ""
    trained_on: dict[str, list[str]] = Field(default_factory=dict)
    """Initial-state ids by task, of the training and validation episodes."""
    tuned_on: dict[str, list[str]] = Field(default_factory=dict)
    tasks: dict[str, TaskRule] = Field(default_factory=dict)
    any_task: bool = True
    """Whether a task that `tasks` does not name runs the model too, as in formats 1 and 2."""

    def rule(self, task: str) -> TaskRule | None:
        """None for a task that the verifier does not know."""
        if task in self.tasks or not self.any_task:
            return self.tasks.get(task)
        return TaskRule(
            baseline=self.baseline,
            operating_point=self.operating_point,
            operating_point_source=self.operating_point_source,
            verdict=self.verdict,
            reason=self.verdict_reason,
        )

    def with_rules(self, rules: Mapping[str, TaskRule]) -> "Card":
        """The whole's verdict is `more rollouts` if any task's is, and else `deploy` if any task's is."""
        first, answers = next(iter(rules.values())), {rule.verdict for rule in rules.values()}
        modelled = next((rule for rule in rules.values() if not rule.horizon), first)
        if len(answers) == 1:
            verdict = first.verdict
        else:
            verdict = (
                MORE_ROLLOUTS
                if answers & {"", MORE_ROLLOUTS}
                else DEPLOY
                if DEPLOY in answers
                else first.verdict
            )
        reasons = [
            f"{task}: {rule.verdict or 'no verdict'}. {rule.reason}".strip() for task, rule in rules.items()
        ]
        is_shared = len({(rule.verdict, rule.reason) for rule in rules.values()}) == 1
        changes = {
            "tasks": dict(rules),
            "baseline": first.baseline,
            "operating_point": modelled.operating_point,
            "operating_point_source": modelled.operating_point_source,
            "verdict": verdict,
            "verdict_reason": first.reason if is_shared else " ".join(reasons),
        }
        return self.model_copy(update=changes)

    def check_policy(self, policy: PolicyFacts) -> None:
        """Refuse a policy other than the one that the verifier was trained for."""
        has_model = self.recipe != NO_MODEL
        if has_model and not self.context_source and "context" not in policy.signals:
            raise PavError(
                f"Policy {policy.name} gives no context, which the verifier needs",
                "Serve the policy with `pav serve`, or run `pav encode --replace --context colours` "
                "and train again",
            )
        width = policy.context_dim if has_model and not self.context_source else 0
        self.check_contexts(f"policy {policy.name}", policy.fingerprint, width)

    def check_contexts(self, source: str, fingerprint: str, context_dim: int) -> None:
        """Refuse contexts of another policy. An empty fingerprint or a width of 0 stands for unknown."""
        own = self.policy_fingerprint
        if context_dim not in (0, self.context_dim):
            difference = f"a context {self.context_dim} wide, against {context_dim}"
        elif own and fingerprint and own != fingerprint:
            difference = f"fingerprint {own}, against {fingerprint}"
        else:
            if not (own and fingerprint) and self.recipe != NO_MODEL:
                _warn_of_no_fingerprint(source)
            return
        raise PavError(
            f"The verifier was made for another policy: {difference} for {source}",
            "Use the policy that it was trained for, or run `pav train` on this policy's episodes",
        )

    def check_episode(self, info: EpisodeInfo) -> None:
        """Refuse another robot, or another rate, at which a step would mean another time."""
        if self.robot and info.robot and robot_family(self.robot) != robot_family(info.robot):
            raise PavError(
                f"The verifier was made for the robot {self.robot}, not {info.robot}",
                "Record and train again on this one",
            )
        if self.control_rate and not math.isclose(rate := info.control_rate, self.control_rate, rel_tol=0.01):
            raise PavError(
                f"The verifier was made for a control rate of {self.control_rate:g} Hz, not {rate:g} Hz",
                "Run at that rate, or record and train again at this one",
            )

    def also_tuned_on(self, states: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """`tuned_on`, with these initial-state ids added."""
        added = {task: sorted({*self.tuned_on.get(task, ()), *ids}) for task, ids in states.items()}
        return self.tuned_on | added


def write_folder(folder: Path, card: Card, weights: Mapping[str, NDArray[Any]]) -> None:
    """Whatever happens, the folder holds the earlier verifier or this one."""
    content = safetensors.numpy.save({name: values.copy(order="C") for name, values in weights.items()})
    text = _card_text(card, weights_sha256=hashlib.sha256(content).hexdigest())
    replace_files(folder, {WEIGHTS_FILE: content, CARD_FILE: text})


def write_card(folder: Path, card: Card, **changes: Any) -> None:
    """For the weights that are there."""
    replace_files(folder, {CARD_FILE: _card_text(card, **changes)})


def read_card(folder: Path) -> Card:
    path = current_file(folder, CARD_FILE)
    if not path.is_file():
        raise PavError(
            f"There is no verifier in {folder}: {CARD_FILE} is missing",
            "Name the folder that `pav train --out` wrote",
        )
    if path.stat().st_size > MAX_CARD_BYTES:
        raise PavError(f"{path} is larger than {MAX_CARD_BYTES // 2**20} MiB", RESTORE)
    try:
        values = json.loads(path.read_bytes())
        version = values["format_version"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise PavError(f"{path} is cut short or damaged", RESTORE) from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise PavError(
            f"{path} has format version {version!r:.20}, and this release reads 1 to {FORMAT_VERSION}",
            "Update PAV",
        )
    try:
        return parse_settings(Card, values, str(path))
    except PavError as error:
        raise PavError(error.cause, RESTORE) from None


def read_weights(folder: Path, card: Card, shapes: Shapes | None = None) -> dict[str, NDArray[Any]]:
    """The weights that `card` was written with. With `shapes`, they must be just those."""
    path = current_file(folder, WEIGHTS_FILE)
    if not path.is_file():
        raise PavError(f"{path} is missing", RESTORE)
    limit = 2**20 + 8 * sum(map(math.prod, shapes.values())) if shapes else MAX_WEIGHTS_BYTES
    if path.stat().st_size > limit:
        raise PavError(f"{path} is far larger than the network that {CARD_FILE} describes", RESTORE)
    content = path.read_bytes()
    try:
        weights = safetensors.numpy.load(content)
    except (SafetensorError, KeyError):
        raise PavError(f"{path} is cut short or damaged", RESTORE) from None
    for name, shape in (shapes or {}).items():
        if name not in weights:
            raise PavError(f"{path} lacks the weight {name}", RESTORE)
        if weights[name].shape != shape:
            sizes = f"{weights[name].shape}, but {CARD_FILE} calls for {shape}"
            raise PavError(f"{path}: {name} has size {sizes}", RESTORE)
    if len(weights) != len(shapes or weights) or hashlib.sha256(content).hexdigest() != card.weights_sha256:
        raise PavError(f"{path} is damaged, or belongs with another {CARD_FILE}", RESTORE)
    return weights


def _card_text(card: Card, **changes: Any) -> str:
    return (
        card.model_copy(update={"format_version": FORMAT_VERSION} | changes).model_dump_json(indent=1) + "\n"
    )


@cache  # Once, since `learn` opens many verifiers.
def _warn_of_no_fingerprint(source: str) -> None:
    _log.warning(
        "A fingerprint is missing, so PAV cannot check that a verifier fits %s. "
        "If the policy's weights change, record and train again.",
        source,
    )
