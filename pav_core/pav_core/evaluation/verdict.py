"""The verdict on a verifier, from scenes in which it met its baseline."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pav_core.control.choosing import plain_horizon
from pav_core.control.results import EpisodeResult, by_selector, by_task
from pav_core.control.selectors.spec import Spec
from pav_core.control.verdict import about
from pav_core.evaluation.analysis import Analysis, analyse
from pav_core.evaluation.statistics import contest, pair, summarise
from pav_core.verifier.card import TaskRule
from pav_core.verifier.checkpoint import TrainedVerifier, load_verifier, update_task
from pav_core.verifier.verdict import DEPLOY, MORE_ROLLOUTS, TOLERANCE, Verdict, overall_answer

Groups = Mapping[str, Sequence[EpisodeResult]]

_FEWEST_SCENES = 20
"""To conclude that a verifier never succeeds, or never leaves its baseline."""
_SINCE = " A later comparison settled nothing: "
_log = logging.getLogger(__name__)


def with_verdict(analysis: Analysis, folder: Path, *, store: bool = True) -> Analysis:
    """Judge the analysis's first `pav` selector, which ran the verifier in `folder`, on each task.

    A verdict is stored only if the task's own rule met the task's own baseline.
    """
    verifier, selector = load_verifier(folder), analysis.reference
    verdicts, opponents = {}, {}
    for task, results in by_task(analysis.episodes).items():
        groups, rule = by_selector(results), verifier.card.rule(task)
        if not rule:
            verdicts[task] = Verdict(MORE_ROLLOUTS, "The verifier does not know this task: train it on that.")
            continue
        is_own = _runs_own_rule(selector, verifier, task)
        known = rule if is_own else TaskRule(baseline=rule.baseline)
        verdicts[task] = judge(groups, selector, known, verifier.card.trained_on.get(task, ()))
        if opponent := baseline_among(groups, rule.baseline):
            opponents[task] = opponent
        if store and is_own and opponent and rule.baseline:
            try:
                update_task(folder, task, verdict=verdicts[task])
            except OSError as error:
                _log.warning("The verdict is not stored with the verifier: %s.", error)
    return replace(analyse(analysis.episodes, opponents), verdict=summed_up(verdicts))


def summed_up(verdicts: Mapping[str, Verdict]) -> Verdict:
    if len(verdicts) == 1:
        return next(iter(verdicts.values()))
    reasons = (f"{task}: {verdict.answer}. {verdict.reason}" for task, verdict in verdicts.items())
    return Verdict(overall_answer([verdict.answer for verdict in verdicts.values()]), " ".join(reasons))


def judge(
    groups: Groups, selector: str, rule: TaskRule, trained_on: Collection[str] = (), stake: float = 1.0
) -> Verdict:
    """One task. `stake` is 1 / K for a selector that was picked among K.

    Scenes that settle nothing leave the rule's earlier `deploy` or `keep` standing, unless they speak
    against it.
    """
    if not (selector in groups and (baseline := baseline_among(groups, rule.baseline))):
        wanted = f"fixed:{rule.baseline}" if rule.baseline else "the fixed horizon that you run today"
        reason = f"Nothing here compares it with {wanted}: run the two together, or give it to learn."
        return Verdict(rule.verdict, rule.reason) if _is_decided(rule) else Verdict(MORE_ROLLOUTS, reason)
    own, fixed = groups[selector], groups[baseline]
    verdict, gain = _measured(own, fixed, stake)
    if verdict.answer == DEPLOY and any(one.scene in trained_on for one in own):
        verdict = Verdict(MORE_ROLLOUTS, "It was trained on some of these scenes: compare on new ones.")
    elif verdict.answer == DEPLOY and 2 * len(pair(own, fixed)) < max(len(own), len(fixed)):
        doubt = "But the two ran apart, so a change in the rig may be the cause: confirm it with learn."
        verdict = Verdict(MORE_ROLLOUTS, f"{verdict.reason} {doubt}")
    if (
        verdict.answer == MORE_ROLLOUTS
        and _is_decided(rule)
        and (gain >= -TOLERANCE) == (rule.verdict == DEPLOY)
    ):
        return Verdict(rule.verdict, f"{rule.reason.partition(_SINCE)[0]}{_SINCE}{verdict.reason}")
    return verdict


def baseline_among(groups: Groups, baseline: int) -> str | None:
    """The selector that is `fixed:baseline`. With a baseline of 0, the fixed horizon that did best."""
    fixed = [name for name in groups if (horizon := plain_horizon(name)) and baseline in (0, horizon)]
    return max(fixed, key=lambda name: summarise(groups[name]).success_rate, default=None)


def _measured(
    own: Sequence[EpisodeResult], fixed: Sequence[EpisodeResult], stake: float
) -> tuple[Verdict, float]:
    result, baseline = contest(own, fixed, stake), plain_horizon(fixed[0].selector)
    gain, differences = result.evidence.gain, result.evidence.estimates
    scenes, pairs = len(differences), pair(own, fixed)
    figures = f"{scenes} episode{'s' * (scenes != 1)} of each gave {result.figures(f'fixed:{baseline}')}"
    if result.is_won:
        return Verdict(DEPLOY, f"{figures}."), gain
    if result.is_lost:
        finding = "it is worse" if result.interval[1] < 0 else "it gains nothing"
        return Verdict.keep(baseline, f"{figures}: {finding}."), gain
    if scenes >= _FEWEST_SCENES and not result.successes:
        return Verdict.keep(baseline, f"It succeeded in none of {len(own)} episodes."), gain
    if scenes >= _FEWEST_SCENES and all(one.horizons == other.horizons for one, other in pairs) and pairs:
        return Verdict.keep(baseline, f"It chose {baseline} steps at every query: it gains nothing."), gain
    # As if four more scenes had been a toss-up, since a few that agree do not show that all will.
    variance = (scenes * float(np.var(differences)) + 4 * 0.5) / (scenes + 4)
    more = result.episodes_needed(variance)
    total = about(more and more + scenes)
    return Verdict(MORE_ROLLOUTS, f"{figures}. To settle it, compare again with {total} of each."), gain


def _is_decided(rule: TaskRule) -> bool:
    return rule.verdict not in ("", MORE_ROLLOUTS)


def _runs_own_rule(selector: str, verifier: TrainedVerifier, task: str) -> bool:
    """Whether the spec changes nothing of what the selector `pav` would run."""
    rule, model, spec = verifier.card.rule(task), verifier.model(task), Spec.parse(selector)
    name = model.operating_point_name if model else ""
    changes = {key: value for key, value in spec.keyed(name).items() if key not in ("verifier", "force")}
    if rule and model and name in changes and float(str(changes[name])) == rule.operating_point:
        del changes[name]
    return not changes
