"""What a series of trials runs, where the operator has not said."""

from collections.abc import Sequence
from pathlib import Path

from pav_core.control.choosing import plain_horizon
from pav_core.control.selectors.spec import Spec
from pav_core.records import seeds
from pav_core.records.errors import PavError
from pav_core.records.files import current_file
from pav_core.verifier.card import WEIGHTS_FILE, Card

_AROUND_A_BASELINE = ("learn", "random", "explore")


def series_selectors(named: Sequence[str], baseline: int, card: Card | None) -> list[str]:
    """With none named, a recording: around the verifier's choices, else around the baseline, else anywhere.

    Those that learn or explore carry the baseline in their text, so a series cannot resume around another.
    """
    baseline = baseline or (card.baseline if card else 0)
    specs = [Spec.parse(text) for text in named or ["explore" if baseline and card else "random"]]
    if len(specs) > 1 and is_learning(named):
        raise PavError("Selector learn makes its own comparisons", "Name it alone")
    return sorted(
        str(
            Spec(spec.name, {"baseline": baseline, **spec.values})
            if baseline and spec.name in _AROUND_A_BASELINE and (spec.name == "learn" or not spec.values)
            else spec
        )
        for spec in specs
    )


def first_scene(selectors: Sequence[str], task: str, card: Card | None) -> int:
    """Comparisons keep apart from the scenes of recordings, and a later round from those of earlier ones."""
    if len(selectors) > 1:
        return seeds.REPORTING.start
    seen = card.trained_on.get(task, []) if card and Spec.parse(selectors[0]).name == "explore" else []
    numbers = (int(scene) + 1 for scene in seen if scene.isdecimal() and int(scene) + 1 in seeds.TRAINING)
    return max(numbers, default=seeds.TRAINING.start)


def is_learning(selectors: Sequence[str]) -> bool:
    return any(Spec.parse(text).name == "learn" for text in selectors)


def with_baseline(named: Sequence[str], baseline: int) -> list[str]:
    """A baseline that is named beside `pav` is one to compare it with."""
    kinds = {Spec.parse(text).name for text in named}
    is_missing = "pav" in kinds and baseline not in map(plain_horizon, named)
    return [*named, f"fixed:{baseline}"] if is_missing else list(named)


def trained_since(verifier: Path, moment: float) -> bool:
    """Whether its weights were written after `moment`, in s of system time."""
    weights = current_file(verifier, WEIGHTS_FILE)
    return weights.exists() and weights.stat().st_mtime > moment
