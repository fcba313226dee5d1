"""A whole verifier folder: each task's rule, and the models that the rules name.

verifier.json, weights.safetensors    the rules, and the first model
models/HASH/                          each further model, in the same two files
"""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from pav_core.records.episode import STRIDE, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.verifier.card import (
    CARD_FILE,
    NO_MODEL,
    RESTORE,
    WEIGHTS_FILE,
    Card,
    OperatingPoint,
    PolicyFacts,
    TaskRule,
    read_card,
    write_card,
    write_folder,
)
from pav_core.verifier.interface import Model, ScoreFunction
from pav_core.verifier.operating_points import distinct_points, sample_by_task
from pav_core.verifier.verdict import Verdict

_MODELS = {
    "anchored": ("anchored.model", "AnchoredModel"),
    "paper": ("paper.recipe", "PaperModel"),
    "value": ("paper.value", "ValueModel"),
}
RECIPES = ("anchored", "paper")
"""Those that can be trained. The first is the default."""
_MODELS_FOLDER = "models"


def model_type(recipe: str) -> type[Model]:
    if recipe not in _MODELS:
        raise PavError(f"There is no recipe {recipe!r:.60}", f"Choose from {', '.join(RECIPES)}")
    module, name = _MODELS[recipe]
    kind: type[Model] = getattr(import_module(f"pav_core.verifier.{module}"), name)
    return kind


@dataclass(frozen=True)
class TrainedVerifier:
    card: Card
    models: Mapping[str, Model]
    """By the name that the rules give. The first has the empty name."""

    @classmethod
    def assemble(cls, rules: Mapping[str, tuple[TaskRule, Model | None]]) -> "TrainedVerifier":
        """From each task's rule, with its model unless it is a fixed horizon. It knows no other task."""
        names: dict[int, str] = {}
        models: dict[str, Model] = {}
        for model in (model for _, model in rules.values() if model and id(model) not in names):
            names[id(model)] = _name_of(model) if models else ""
            models[names[id(model)]] = model
        if len({(one.card.context_source, one.card.context_dim) for one in models.values()}) > 1:
            raise PavError(
                "The tasks' contexts come from different sources, or differ in width",
                "Make one verifier for each kind, or run `pav encode --replace` in one way on all bags",
            )
        trained_on = {task: m.card.trained_on.get(task, []) for task, (_, m) in rules.items() if m}
        sizes = {"context_dim": 1, "action_dim": 1, "stride": STRIDE, "chunk_length": 1, "operating_point": 0}
        empty = Card(recipe=NO_MODEL, settings={}, policy_fingerprint="", **sizes)  # type: ignore[arg-type]
        card = (models[""].card if models else empty).model_copy(
            update={"trained_on": trained_on, "any_task": False}
        )
        named = {
            task: rule.model_copy(update={"model": names.get(id(m), "")}) for task, (rule, m) in rules.items()
        }
        return cls(card.with_rules(named), models)

    @property
    def recipe(self) -> Model:
        """The first task's model."""
        if not self.models:
            raise PavError("This verifier holds fixed horizons and no model", "Run it as the selector pav")
        return self.models[""]

    def model(self, task: str) -> Model | None:
        """None if the task is unknown, or runs a fixed horizon."""
        rule = self.card.rule(task)
        return self.models[rule.model] if rule and not rule.horizon else None

    def scorer(self, device: str = "cpu") -> ScoreFunction:
        """That of the only model."""
        if len(self.models) > 1:
            raise PavError("This verifier has a model for each task", "Call model(task).scorer()")
        return self.recipe.scorer(device)

    def operating_points(self, task: str, records: Iterable[EpisodeRecord] = ()) -> list[OperatingPoint]:
        """A few distinct ones, from cautious to bold. Formats 1 and 2 store none, and replay `records`."""
        rule, model = self.card.rule(task), self.model(task)
        if not (rule and model):
            return []
        if rule.points or not self.card.any_task:
            return list(rule.points)
        if sample := sample_by_task(records).get(task):
            return distinct_points(model, sample.queries(), rule.operating_point)
        return [OperatingPoint(value, None) for value in model.sweep(())]

    def check_policy(self, policy: PolicyFacts) -> None:
        self.card.check_policy(policy)

    def save(self, folder: Path) -> None:
        """Whatever happens, the folder holds the earlier verifier or this one."""
        for name, model in self.models.items():
            if name:
                card = model.card.model_copy(update={"tasks": {}, "any_task": True})
                write_folder(folder / _MODELS_FOLDER / name, card, model.weights())
        if self.models:
            write_folder(folder, self.card, self.recipe.weights())
        else:
            write_card(folder, self.card)
            (folder / WEIGHTS_FILE).unlink(missing_ok=True)
        for path in folder.glob(f"{_MODELS_FOLDER}/{'[0-9a-f]' * 12}/{CARD_FILE}"):
            if path.parent.name not in self.models:
                shutil.rmtree(path.parent)


def load_verifier(folder: Path) -> TrainedVerifier:
    folder, models = Path(folder), {}
    card = read_card(folder)
    rules = [*card.tasks.values(), *filter(None, [card.rule("")])]
    if not rules:
        raise PavError(f"{folder / CARD_FILE} holds no rule", RESTORE)
    for name in sorted({rule.model for rule in rules if not rule.horizon}):
        place = folder / _MODELS_FOLDER / name if name else folder
        own = read_card(place) if name else card
        if own.recipe not in _MODELS:
            raise PavError(f"{place / CARD_FILE} has the unknown recipe {own.recipe!r:.60}", RESTORE)
        models[name] = model_type(own.recipe).load(place, own)
    for rule in rules:
        if not rule.horizon:
            models[rule.model].parse_operating_point(rule.operating_point)
    return TrainedVerifier(card, models)


class Rule(NamedTuple):
    """What `write_rules` takes for a task."""

    baseline: int
    choice: int | tuple[Path, float]
    """A fixed horizon, or a verifier folder and an operating point."""
    verdict: str
    reason: str


def write_rules(
    out: Path, rules: Mapping[str, Rule], *, control_rate: float = 0.0, policy_fingerprint: str = ""
) -> Card:
    """Write a verifier that holds these rules, with a copy of each model. The options bind fixed horizons."""
    sources: dict[Path, TrainedVerifier] = {}
    assembled: dict[str, tuple[TaskRule, Model | None]] = {}
    tuned_on = {}
    for task, (baseline, choice, verdict, reason) in rules.items():
        rule = TaskRule(baseline=baseline, verdict=verdict, reason=reason)
        if not isinstance(choice, tuple):
            assembled[task] = rule.model_copy(update={"horizon": int(choice)}), None
            continue
        folder, point = choice
        source = sources[folder] = sources.get(folder) or load_verifier(folder)
        if not (model := source.model(task)):
            raise PavError(
                f"{folder} has no model for the task {task!r}", "Train one on that task's episodes"
            )
        chosen = {
            "operating_point": model.parse_operating_point(point),
            "operating_point_source": "measured episodes",
            "points": tuple(source.operating_points(task)),
        }
        assembled[task], tuned_on[task] = (
            (rule.model_copy(update=chosen), model),
            source.card.tuned_on.get(task, []),
        )
    verifier = TrainedVerifier.assemble(assembled)
    known = {
        "control_rate": verifier.card.control_rate or control_rate,
        "policy_fingerprint": verifier.card.policy_fingerprint or policy_fingerprint,
        "tuned_on": tuned_on,
    }
    TrainedVerifier(verifier.card.model_copy(update=known), verifier.models).save(out)
    return read_card(out)


def update_task(
    folder: Path,
    task: str,
    *,
    verdict: Verdict | None = None,
    operating_point: float | None = None,
    source: str = "",
    tuned_on: Iterable[str] = (),
) -> None:
    """Store a task's verdict, its operating point with the `source` of that, or more scenes that tuning used.

    A new operating point drops the verdict on the old one.
    """
    verifier = load_verifier(folder)
    card, model = verifier.card, verifier.model(task)
    if not (rule := card.rule(task)):
        raise PavError(f"{folder} does not know the task {task!r}", f"Choose from {', '.join(card.tasks)}")
    if operating_point is not None:
        if not model:
            raise PavError(
                f"The task {task!r} runs fixed:{rule.horizon}", "There is no operating point to set"
            )
        if (point := model.parse_operating_point(operating_point)) != rule.operating_point:
            rule = rule.model_copy(update={"verdict": "", "reason": ""})
        rule = rule.model_copy(update={"operating_point": point, "operating_point_source": source})
    if verdict:
        rule = TaskRule(**rule.model_dump() | {"verdict": verdict.answer, "reason": verdict.reason})
    # In formats 1 and 2 the other tasks share the card's rule, which must not change for them.
    rules = {name: own for name in [*card.tasks, *card.trained_on] if (own := card.rule(name))}
    scenes = card.also_tuned_on({task: ids}) if (ids := list(tuned_on)) else card.tuned_on
    write_card(folder, card.with_rules(rules | {task: rule}), tuned_on=scenes)


def _name_of(model: Model) -> str:
    digest = hashlib.sha256(repr(model.card.settings).encode())
    for name, values in sorted(model.weights().items()):
        digest.update(name.encode() + values.tobytes())
    return digest.hexdigest()[:12]
