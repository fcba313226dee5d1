"""Selectors by name. A rival is imported only when it is used, since some load SciPy."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.blind import Fixed, FixedSettings, Shuffled
from pav_core.control.selectors.explore import Explore
from pav_core.control.selectors.pav import UNWATCHED, PavSelector, WatchSettings
from pav_core.control.selectors.rival import Rival
from pav_core.control.selectors.spec import Spec, parse_baseline
from pav_core.policies.base import PolicyInfo
from pav_core.records.episode import STRIDE
from pav_core.records.errors import PavError
from pav_core.records.plugins import plugins
from pav_core.records.settings import parse_settings
from pav_core.verifier.card import read_card
from pav_core.verifier.checkpoint import AnyVerifier, load_verifier
from pav_core.verifier.verdict import Verdict

RIVALS = {
    "fixed": ("control.selectors.blind", "Fixed"),
    "random": ("control.selectors.blind", "Random"),
    "pace": ("plugins.rivals.pace", "Pace"),
    "dvac": ("plugins.rivals.dvac", "Dvac"),
    "aac": ("plugins.rivals.aac", "Aac"),
    "gripper": ("plugins.rivals.gripper", "GripperEvent"),
    "autohorizon": ("plugins.rivals.autohorizon", "AutoHorizon"),
    "a3": ("plugins.rivals.a3", "A3"),
    "corrector": ("plugins.rivals.corrector", "Corrector"),
}
_READING_JOINT_TARGETS = ("plugins.rivals.pace", "aac", "gripper")
SELECTORS = ("pav", *RIVALS, "explore", "shuffled")


def parse_spec(text: str) -> Spec:
    """Refuses an unknown selector, and bad settings as far as they show without a policy or verifier."""
    spec = Spec.parse(text)
    if spec.name not in SELECTORS:
        choices = ", ".join("fixed:N" if name == "fixed" else name for name in SELECTORS)
        raise PavError(f"Unknown selector {text!r:.80}", f"Choose from {choices}")
    if spec.name in RIVALS:
        _make_rival(_without_baseline(spec)[0])
    elif spec.name == "pav":
        _without_watching(spec)
    return spec


def make_selector(
    spec: str,
    policy: PolicyInfo,
    verifier: Path | None = None,
    *,
    horizons: Sequence[int] = (),
    baseline: int | None = None,
    stride: int | None = None,
) -> Selector:
    """The selector that `spec` names, refused if it does not fit `policy`.

    `verifier` serves a `pav` spec that names none, and `horizons` are those that `shuffled` draws from.
    With a `baseline`, `random` stays near that horizon. A verifier brings its own `stride`.
    """
    parsed, own_baseline = _without_baseline(parse_spec(spec))
    if own_baseline and parsed.name == "random" and parsed.values:
        raise PavError(f"Selector {spec} has a baseline and other settings", "Give the baseline alone")
    baseline = own_baseline or baseline
    if parsed.name == "explore" or (parsed.name == "random" and baseline and not parsed.values):
        return _explorer(parsed, policy, verifier if parsed.name == "explore" else None, baseline, stride)
    if parsed.name == "pav":
        trained, operating_point = open_verifier(parsed, policy, verifier)
        return PavSelector(trained, policy, operating_point, watching=_without_watching(parsed)[1])
    if parsed.name == "shuffled":
        if not horizons:
            raise PavError("Selector shuffled has no horizons of PAV's to draw from", "Use it in `pav eval`")
        return Shuffled(horizons)
    if policy.is_native and parsed.name in _READING_JOINT_TARGETS:
        raise PavError(
            f"Selector {parsed.name} reads a Franka's joint targets, and policy {policy.name} gives others",
            "Choose another selector",
        )
    rival = _make_rival(parsed)
    if stride and "stride" not in parsed.values:
        rival.stride = stride
    if missing := sorted(rival.needs.signals - policy.signals):
        raise PavError(
            f"Selector {parsed.name} needs {missing[0]}, which policy {policy.name} does not give",
            "Serve a policy that gives it with `pav serve`, or choose another selector",
        )
    if policy.chunk_length:
        rival.check_chunk_length(policy.chunk_length)
    return rival


def describe_selector(selector: Selector) -> tuple[tuple[object, ...], Mapping[str, set[str]]]:
    """What is equal for selectors that choose alike, and by task the scenes that its verifier has seen."""
    if isinstance(selector, Explore):
        guide = selector.guide
        identity, seen = (
            _describe_choices(guide) if isinstance(guide, PavSelector) else describe_selector(guide)
        )
        return ("explore", selector.baseline, selector.stride, *identity), seen
    if isinstance(selector, Rival):
        weights = [selector.card.weights_sha256] if hasattr(selector, "card") else []
        return (
            selector.settings.model_dump(),
            *[selector.stride] * (selector.stride != STRIDE),
            *weights,
        ), {}
    if not isinstance(selector, PavSelector):
        return (), {}
    identity, seen = _describe_choices(selector)
    return (*identity, *sorted(selector.watching.model_dump(exclude_defaults=True).items())), seen


def _describe_choices(selector: PavSelector) -> tuple[tuple[object, ...], Mapping[str, set[str]]]:
    card = selector.card
    seen = {
        task: {*card.trained_on.get(task, ()), *card.tuned_on.get(task, ())}
        for task in card.trained_on | card.tuned_on
    }
    return (card.weights_sha256, card.settings, selector.operating_point), seen


def verdict_line(selector: Selector) -> str | None:
    """The stored verdict on the selector's verifier, for whoever is about to rely on it."""
    if not isinstance(selector, PavSelector):
        return None
    if not (card := selector.card).verdict:
        return "The verifier has no verdict: nothing shows that it is as good as a fixed horizon."
    return str(Verdict(card.verdict, card.verdict_reason))


def candidates(spec: str, policy: PolicyInfo, verifier: Path | None = None) -> list[str]:
    """The six specs that tuning tries. Settings that `spec` gives stay as they are."""
    parsed = parse_spec(spec)
    if parsed.name in ("shuffled", "explore"):
        raise PavError(f"Selector {parsed.name} has nothing to tune", "Tune the verifier that it follows")
    if parsed.name == "pav":
        recipe = open_verifier(parsed, policy, verifier)[0].recipe
        main_key = recipe.operating_point_name
        grid: list[dict[str, object]] = [{main_key: point} for point in recipe.candidates]
    else:
        rival = _make_rival(parsed)
        main_key = rival.main_key()
        grid = [Spec.parse(text).keyed(main_key) for text in rival.grid]
        if parsed.name == "fixed" and policy.chunk_length:
            grid = [{main_key: min(int(str(values[main_key])), policy.chunk_length)} for values in grid]
    settings = [values | parsed.keyed(main_key) for values in grid]
    specs = [Spec(parsed.name, {"": one[main_key]} if parsed.name == "fixed" else one) for one in settings]
    return list(dict.fromkeys(map(str, specs)))


def verifier_folder(spec: Spec, policy: PolicyInfo, verifier: Path | None) -> Path:
    """The one in a `pav` spec, else `verifier`, else the shipped one if it was made for `policy`."""
    if named := spec.values.get("verifier") or verifier:
        return Path(os.path.expanduser(str(named)))
    if "context" not in policy.signals:
        raise PavError(
            f"Selector pav needs a context and a verifier for policy {policy.name}, and none is named",
            "Name the folder that `pav train` wrote as the verifier, or choose another selector",
        )
    for point in plugins("verifiers").values():
        if read_card(shipped := Path(point.load())).policy_fingerprint == policy.fingerprint:
            return shipped
    raise PavError(
        f"Selector pav needs a verifier, and the shipped one is for another policy than {policy.name}",
        "Name the folder that `pav train` wrote as the verifier",
    )


def open_verifier(spec: Spec, policy: PolicyInfo, verifier: Path | None) -> tuple[AnyVerifier, float]:
    """The verifier and the operating point that a `pav` spec stands for."""
    folder = verifier_folder(spec, policy, verifier)
    trained = load_verifier(folder)
    name = trained.recipe.operating_point_name
    own = _without_watching(spec)[0] if spec.name == "pav" else spec
    values = {name: trained.card.operating_point} | own.keyed(name)
    others = f". Its other settings are {', '.join(WatchSettings.model_fields)}" if spec.name == "pav" else ""
    if unknown := sorted(values.keys() - {name, "verifier"}):
        raise PavError(
            f"Selector {spec.name} has no setting {unknown[0]!r} "
            f"with a verifier of recipe {trained.card.recipe}",
            f"Write {spec.name}:{name}=NUMBER,verifier=FOLDER, or leave either out{others}",
        )
    settings = parse_settings(trained.recipe.settings_type, {name: values[name]}, "Selector pav")
    return trained, getattr(settings, name)


def fixed_horizon(spec: str) -> int:
    """N, for any way to write `fixed:N`."""
    return int(_make_rival(Spec.parse(spec)).settings.horizon)


def rival_type(name: str) -> type[Rival[Any]]:
    module, class_name = RIVALS[name]
    kind: type[Rival[Any]] = getattr(import_module(f"pav_core.{module}"), class_name)
    return kind


def _without_baseline(spec: Spec) -> tuple[Spec, int | None]:
    """`random` and `explore` may carry their own, as in `random:baseline=10`."""
    values = dict(spec.values)
    if spec.name not in ("random", "explore") or "baseline" not in values:
        return spec, None
    horizon = str(values.pop("baseline")).lower().removeprefix("fixed:")
    return Spec(spec.name, values), parse_baseline(f"fixed:{horizon}")


def _without_watching(spec: Spec) -> tuple[Spec, WatchSettings]:
    """The settings of a `pav` spec that belong to its recipe, and those that are the same for any."""
    values = dict(spec.values)
    watching = {key: values.pop(key) for key in WatchSettings.model_fields if key in values}
    return Spec(spec.name, values), parse_settings(WatchSettings, watching, "Selector pav")


def _explorer(
    spec: Spec, policy: PolicyInfo, verifier: Path | None, baseline: int | None, stride: int | None
) -> Explore:
    guide: Selector
    if verifier or spec.values:
        trained, operating_point = open_verifier(spec, policy, verifier)
        guide = PavSelector(trained, policy, operating_point, watching=UNWATCHED)
        baseline, stride = baseline or guide.card.baseline, guide.stride
    elif baseline:
        guide = Fixed(FixedSettings(horizon=baseline))
        guide.check_chunk_length(policy.chunk_length or baseline)
    if not baseline:
        raise PavError("Selector explore has no horizon to explore around", "Give the baseline, as fixed:N")
    return Explore(guide, baseline, stride or STRIDE)


def _make_rival(spec: Spec) -> Rival[Any]:
    kind = rival_type(spec.name)
    return kind(parse_settings(kind.settings_type, spec.keyed(kind.main_key()), f"Selector {spec.name}"))
