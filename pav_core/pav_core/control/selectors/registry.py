"""Selectors by name. Rivals are the entry points `pav.selectors`, and load only when they are used."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.blind import Fixed, FixedSettings, Random, Shuffled
from pav_core.control.selectors.explore import Explore
from pav_core.control.selectors.pav import PavSelector, PavSettings
from pav_core.control.selectors.rival import Rival
from pav_core.control.selectors.spec import Spec, parse_baseline
from pav_core.control.selectors.watched import Watched, WatchSettings
from pav_core.policies.base import PolicyInfo
from pav_core.records.episode import STRIDE
from pav_core.records.errors import PavError
from pav_core.records.plugins import plugins
from pav_core.records.settings import S, parse_settings
from pav_core.verifier.card import read_card
from pav_core.verifier.checkpoint import TrainedVerifier, load_verifier

_BLIND: dict[str, type[Rival[Any]]] = {"fixed": Fixed, "random": Random}
RIVALS = (*_BLIND, *plugins("selectors"))
"""The selectors that need no verifier."""
SELECTORS = ("learn", "pav", *RIVALS, "explore", "shuffled")
_LEARN_KEYS = ("baseline", "tolerance", "max_queries", "verifiers")


def parse_spec(text: str) -> Spec:
    """Refuses an unknown selector, and bad settings as far as they show without a policy or verifier."""
    spec = Spec.parse(text)
    if spec.name not in SELECTORS:
        choices = ", ".join("fixed:N" if name == "fixed" else name for name in SELECTORS)
        raise PavError(f"Unknown selector {text!r:.80}", f"Choose from {choices}")
    if spec.name == "learn":
        if unknown := sorted(spec.values.keys() - set(_LEARN_KEYS)):
            raise PavError(
                f"Selector learn has no setting {unknown[0]!r}",
                f"Write KEY=VALUE with {', '.join(_LEARN_KEYS)}",
            )
        return spec
    own, _ = _split(spec, WatchSettings)
    if spec.name in RIVALS:
        _make_rival(_without_baseline(own)[0])
    elif spec.name == "pav":
        _split(own, PavSettings)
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

    `verifier` serves a spec that needs one and names none, and `horizons` are those that `shuffled` draws
    from. With a `baseline`, `random` stays near that horizon, and a verifier that was made for another is
    refused. A verifier brings its own `stride`.
    """
    own, watching = _split(parse_spec(spec), WatchSettings)
    selector = _unwatched(own, policy, verifier, horizons, baseline, stride, watching.task)
    if isinstance(selector, PavSelector) and not watching.monitor:
        can_watch = any(
            one.monitor.dynamics or one.monitor.alarm for one in selector.verifier.models.values()
        )
        return (
            Watched(selector, selector.verifier, watching)
            if can_watch or watching.model_fields_set
            else selector
        )
    if watching.model_fields_set <= {"task"}:
        return selector
    named = Spec(own.name, {"verifier": watching.monitor}) if watching.monitor else own
    monitor = load_verifier(verifier_folder(named, policy, verifier))
    monitor.check_policy(policy)
    return Watched(selector, monitor, watching)


def describe_selector(selector: Selector) -> tuple[tuple[object, ...], Mapping[str, set[str]]]:
    """What is equal for selectors that choose alike, and by task the scenes that its verifier has seen."""
    if isinstance(selector, Watched):
        identity, seen = describe_selector(selector.inner)
        changed = sorted(selector.settings.model_dump(exclude_defaults=True, exclude={"monitor"}).items())
        is_own = selector.verifier is getattr(selector.inner, "verifier", None)
        return (*identity, *changed, *[selector.verifier.card.weights_sha256] * (not is_own)), seen
    if isinstance(selector, Explore):
        identity, seen = describe_selector(selector.guide)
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
    card = selector.card
    tasks = sorted({*card.tasks, *card.trained_on, *card.tuned_on})
    seen = {task: {*card.trained_on.get(task, ()), *card.tuned_on.get(task, ())} for task in tasks}
    rules = [tuple(selector.running_in(task)._replace(reason="")) for task in tasks or [""]]
    settings = [model.card.settings for model in selector.verifier.models.values()]
    return (card.weights_sha256, settings, rules, selector.borrowed_task), seen


def verdict_line(selector: Selector) -> str | None:
    return selector.verdict()


def candidates(
    spec: str, policy: PolicyInfo, verifier: Path | None = None, task: str | None = None
) -> list[str]:
    """The specs that tuning tries: for a verifier, the operating points of `task`, by default its first.

    Settings that `spec` gives stay as they are.
    """
    parsed = parse_spec(spec)
    if parsed.name in ("learn", "shuffled", "explore"):
        raise PavError(f"Selector {parsed.name} has nothing to tune", "Tune the verifier that it follows")
    if parsed.name == "pav":
        trained = open_verifier(parsed, policy, verifier)[0]
        task = task or next((one for one in trained.card.tasks if trained.model(one)), "")
        main_key = (trained.model(task) or trained.recipe).operating_point_name
        values = [point.value for point in trained.operating_points(task)] or [trained.card.operating_point]
        grid: list[dict[str, object]] = [{main_key: value} for value in values]
    else:
        rival = _make_rival(_split(parsed, WatchSettings)[0])
        main_key = rival.main_key()
        grid = [Spec.parse(text).keyed(main_key) for text in rival.grid]
        if parsed.name == "fixed" and policy.chunk_length:
            grid = [{main_key: min(int(str(values[main_key])), policy.chunk_length)} for values in grid]
    settings = [values | parsed.keyed(main_key) for values in grid]
    if parsed.name == "fixed":
        settings = [{"" if key == main_key else key: value for key, value in one.items()} for one in settings]
    return list(dict.fromkeys(str(Spec(parsed.name, one)) for one in settings))


def verifier_folder(spec: Spec, policy: PolicyInfo, verifier: Path | None) -> Path:
    """The one that the spec names, else `verifier`, else the shipped one if it was made for `policy`."""
    if named := spec.values.get("verifier") or verifier:
        return Path(os.path.expanduser(str(named)))
    if "context" in policy.signals:
        for point in plugins("verifiers").values():
            if read_card(shipped := Path(point.load())).policy_fingerprint == policy.fingerprint:
                return shipped
    raise PavError(
        f"Selector {spec.name} needs a verifier: none is named, and the shipped one is for another policy "
        f"than {policy.name}",
        "Name the folder that `pav train` wrote as the verifier, or choose another selector",
    )


def open_verifier(spec: Spec, policy: PolicyInfo, verifier: Path | None) -> tuple[TrainedVerifier, float]:
    """The verifier that a `pav` spec stands for, and the operating point of its first task."""
    trained, point = _with_spec(spec, policy, verifier)
    return trained, trained.card.operating_point if point is None else point


def _with_spec(spec: Spec, policy: PolicyInfo, verifier: Path | None) -> tuple[TrainedVerifier, float | None]:
    """The verifier that a `pav` spec stands for, and its operating point if the spec gives one."""
    trained = load_verifier(verifier_folder(spec, policy, verifier))
    values = dict(_split(_split(spec, WatchSettings)[0], PavSettings)[0].values)
    values.pop("verifier", None)
    if not values:
        return trained, None
    values = Spec(spec.name, values).keyed(name := trained.recipe.operating_point_name)
    point = trained.recipe.parse_operating_point(values.pop(name)) if name in values else None
    models = {key: model.with_settings(values) for key, model in trained.models.items()}
    return TrainedVerifier(trained.card, models), point


def fixed_horizon(spec: str) -> int:
    """N, for any way to write `fixed:N`."""
    return int(_make_rival(Spec.parse(spec)).settings.horizon)


def rival_type(name: str) -> type[Rival[Any]]:
    kind: type[Rival[Any]] = _BLIND.get(name) or plugins("selectors")[name].load()
    return kind


def _unwatched(
    spec: Spec,
    policy: PolicyInfo,
    verifier: Path | None,
    horizons: Sequence[int],
    baseline: int | None,
    stride: int | None,
    task: str | None,
) -> Selector:
    if spec.name == "learn":
        raise PavError(
            "Selector learn needs a folder of bags, and runs its episodes one after another",
            "Use it in `pav learn`, in a Chooser or in `trials`",
        )
    spec, own_baseline = _without_baseline(spec)
    if own_baseline and spec.name == "random" and spec.values:
        raise PavError("Selector random has a baseline and other settings", "Give the baseline alone")
    baseline = own_baseline or baseline
    if spec.name == "explore" and (verifier or spec.values):
        guide = _pav(spec, policy, verifier, None, task)
        return Explore(guide, baseline or 0, guide.stride)
    if spec.name == "explore" or (spec.name == "random" and baseline and not spec.values):
        if not baseline:
            raise PavError(
                "Selector explore has no horizon to explore around", "Give the baseline, as fixed:N"
            )
        fixed = Fixed(FixedSettings(horizon=baseline))
        fixed.check_chunk_length(policy.chunk_length or baseline)
        return Explore(fixed, baseline, stride or STRIDE)
    if spec.name == "pav":
        return _pav(spec, policy, verifier, baseline, task)
    if spec.name == "shuffled":
        if not horizons:
            raise PavError("Selector shuffled has no horizons of PAV's to draw from", "Use it in `pav eval`")
        return Shuffled(horizons)
    if policy.is_native and rival_type(spec.name).reads_joint_targets:
        raise PavError(
            f"Selector {spec.name} reads a Franka's joint targets, and policy {policy.name} gives others",
            "Choose another selector",
        )
    rival = _make_rival(spec)
    if stride and "stride" not in spec.values:
        rival.stride = stride
    if missing := sorted(rival.needs.signals - policy.signals):
        raise PavError(
            f"Selector {spec.name} needs {missing[0]}, which policy {policy.name} does not give",
            "Serve a policy that gives it with `pav serve`, or choose another selector",
        )
    if policy.chunk_length:
        rival.check_chunk_length(policy.chunk_length)
    return rival


def _pav(
    spec: Spec, policy: PolicyInfo, verifier: Path | None, baseline: int | None, task: str | None
) -> PavSelector:
    (trained, point), settings = _with_spec(spec, policy, verifier), _split(spec, PavSettings)[1]
    force, guides = settings.force, spec.name == "explore"
    return PavSelector(trained, policy, point, force=force, task=task, baseline=baseline, guides=guides)


def _without_baseline(spec: Spec) -> tuple[Spec, int | None]:
    """`random` and `explore` may carry their own, as in `random:baseline=10`."""
    values = dict(spec.values)
    if spec.name not in ("random", "explore") or "baseline" not in values:
        return spec, None
    horizon = str(values.pop("baseline")).lower().removeprefix("fixed:")
    return Spec(spec.name, values), parse_baseline(f"fixed:{horizon}")


def _split(spec: Spec, kind: type[S]) -> tuple[Spec, S]:
    """The spec without the settings of `kind`, and those settings."""
    values = dict(spec.values)
    taken = {key: values.pop(key) for key in kind.model_fields if key in values}
    return Spec(spec.name, values), parse_settings(kind, taken, f"Selector {spec.name}")


def _make_rival(spec: Spec) -> Rival[Any]:
    kind = rival_type(spec.name)
    return kind(parse_settings(kind.settings_type, spec.keyed(kind.main_key()), f"Selector {spec.name}"))
