"""The verdict on a verifier, from episodes in which it met a fixed horizon."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.control.selectors.registry import fixed_horizon
from pav_core.control.selectors.spec import Spec
from pav_core.evaluation.analysis import Analysis
from pav_core.evaluation.curve import selector_kind
from pav_core.evaluation.statistics import compare, summarise
from pav_core.verifier.card import Card, read_card, write_card
from pav_core.verifier.checkpoint import load_verifier
from pav_core.verifier.verdict import (
    DEPLOY,
    FEWEST_EPISODES,
    LEAST_SAVING,
    MORE_ROLLOUTS,
    TOLERANCE,
    Verdict,
    against_baseline,
)

Groups = Mapping[str, Sequence[EpisodeResult]]

_MOST_EPISODES_ADVISED = 5000
_SINCE = " A later comparison alone settled nothing. "
_log = logging.getLogger(__name__)


def with_verdict(analysis: Analysis, folder: Path, *, store: bool = True) -> Analysis:
    """Judge the analysis's first `pav` selector, which ran the verifier in `folder`.

    The verdict is stored only if that selector ran at the verifier's own operating point.
    """
    verifier = load_verifier(folder)
    card, name = verifier.card, verifier.recipe.operating_point_name
    point = Spec.parse(analysis.reference).keyed(name).get(name, card.operating_point)
    is_own = float(str(point)) == card.operating_point
    known = card if is_own else card.model_copy(update={"verdict": ""})
    verdict = judge(by_selector(analysis.episodes), analysis.reference, known)
    if store and is_own:
        try:
            store_verdict(folder, verdict)
        except OSError as error:
            _log.warning("The verdict is not stored with the verifier: %s.", error)
    return replace(analysis, verdict=verdict)


def store_verdict(folder: Path, verdict: Verdict) -> None:
    write_card(folder, read_card(folder), verdict=verdict.answer, verdict_reason=verdict.reason)


def judge(groups: Groups, selector: str, card: Card) -> Verdict:
    """Against the card's baseline or, if that did not run, the fixed horizon that did best.

    Episodes that settle nothing leave an earlier `deploy` or `keep` standing, unless they speak against it.
    """
    if not (baseline := baseline_among(groups, card.baseline)):
        wanted = f"fixed:{card.baseline or 'N'}"
        return _unsettled(card, f"It met no fixed horizon here: compare it with {wanted}.", fits=True)
    verdict, change = _measured(groups[selector], groups[baseline], fixed_horizon(baseline))
    trained = {(task, scene) for task, scenes in card.trained_on.items() for scene in scenes}
    if verdict.answer == DEPLOY and any((one.task, one.scene) in trained for one in groups[selector]):
        verdict = Verdict(MORE_ROLLOUTS, "It was trained on some of these scenes: compare on new ones.")
    if verdict.answer != MORE_ROLLOUTS:
        return verdict
    return _unsettled(card, verdict.reason, fits=(change >= -TOLERANCE) == (card.verdict == DEPLOY))


def baseline_among(groups: Groups, baseline: int) -> str | None:
    fixed = [name for name in groups if selector_kind(name) == "fixed"]
    named = [name for name in fixed if fixed_horizon(name) == baseline]
    return max(named or fixed, key=lambda name: summarise(groups[name]).success_rate, default=None)


def _measured(
    own: Sequence[EpisodeResult], fixed: Sequence[EpisodeResult], baseline: int
) -> tuple[Verdict, float]:
    comparison = compare(own, fixed)
    change, (low, high) = comparison.success_difference, comparison.success_interval
    queries = summarise(own).mean_queries / max(summarise(fixed).mean_queries, 1e-9)
    figures = f"{len(own)} episodes gave {against_baseline(baseline, change, low, high, queries)}"
    cheaper = queries <= 1 - LEAST_SAVING
    if len(own) >= FEWEST_EPISODES and not any(one.succeeded for one in own):
        return Verdict.keep(baseline, f"It succeeded in none of {len(own)} episodes."), change
    if any(one.succeeded for one in own) and (low > 0 or (cheaper and low > -TOLERANCE)):
        return Verdict(DEPLOY, f"{figures}."), change
    if high < 0 and change < -TOLERANCE:
        return Verdict.keep(baseline, f"{figures}: it is worse."), change
    # A handful of episodes cannot even show the queries, unless they are the very same.
    is_shown = len(own) >= FEWEST_EPISODES or comparison.queries_interval == (0, 0)
    if not cheaper and is_shown and (change <= 0 or high < TOLERANCE):
        return Verdict.keep(baseline, f"{figures}: it gains nothing."), change
    # The interval narrows with the root of the episodes, until it clears the mark or lies wholly below it.
    room = max(abs(change + TOLERANCE * cheaper), 1e-3)
    needed = 50 * math.ceil(len(own) * max(((high - low) / 2 / room) ** 2, 1.2) / 50)
    advice = f"about {needed}" if needed <= _MOST_EPISODES_ADVISED else f"over {_MOST_EPISODES_ADVISED}"
    return Verdict(MORE_ROLLOUTS, f"{figures}, and {advice} of each would be needed to be sure."), change


def _unsettled(card: Card, reason: str, *, fits: bool) -> Verdict:
    if fits and card.verdict not in ("", MORE_ROLLOUTS):
        return Verdict(card.verdict, f"{card.verdict_reason.partition(_SINCE)[0]}{_SINCE}{reason}")
    return Verdict(MORE_ROLLOUTS, reason)
