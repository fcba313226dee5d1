"""The verdict of `learn` in words, and each candidate's record."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pav_core.control.confidence import Interval
from pav_core.control.learn.allocation import proof_variance
from pav_core.control.learn.ledger import Ledger
from pav_core.control.learn.standing import Standing
from pav_core.control.verdict import about
from pav_core.verifier.verdict import DEPLOY, MORE_ROLLOUTS, Verdict

_FIRST_GAINS = 50
"""Episodes in which the leader usually makes most of its way."""
_LONGEST_PROOF = 1000
"""More episodes than this are not worth running for the proof alone."""


class Advice(str):
    """The verdict of `learn` is a `str` to print, which also carries its facts.

    Attributes:
        answer: "deploy", "more rollouts" or "keep fixed:N".
        finding: What to run now, and what that gained, in words.
        run: The candidate to run now, such as "fixed:8".
        horizon: N if that candidate is "fixed:N", and None if it is a verifier.
        episodes_left: How many more episodes to run.
        is_final: Whether to stop, because no episodes are left.
    """

    answer: str
    finding: str
    run: str
    horizon: int | None
    episodes_left: int

    @property
    def is_final(self) -> bool:
        return not self.episodes_left


@dataclass(frozen=True)
class Record:
    candidate: str
    episodes: int
    successes: int
    mean_queries: float
    gain: float | None
    gain_interval: Interval | None
    """These two are differences of success rates against the baseline, and None for the baseline itself."""


def advise(standing: Standing, count: int, search_left: int, folder: Path, notes: str = "") -> Advice:
    """After `count` episodes. `search_left` is the most that the search can still take."""
    leader = standing.candidates[standing.leader]
    answer, finding, to_prove = _finding(standing, count)
    freeze = f"`pav train {shlex.quote(str(folder))} --out VERIFIER`"
    left = 0 if standing.is_settled else search_left
    searching = f"the search ends within {left:,} more episodes"
    if standing.is_settled and not standing.ledger.success.any():
        step = "Stop: no horizon helps. Check the labels, or improve the policy."
    elif answer == MORE_ROLLOUTS and standing.leader and to_prove and to_prove <= _LONGEST_PROOF:
        left, step = to_prove, f"Go on learning: {about(to_prove)} more episodes may settle it."
    elif answer == MORE_ROLLOUTS and left:
        step = f"Go on learning: {searching}."
        if (early := _FIRST_GAINS - len(standing.ledger)) > 0:
            step = (
                f"Go on learning: a large gain usually shows within {early} more episodes, and {searching}."
            )
    elif answer == MORE_ROLLOUTS:
        step = (
            f"Stop: {leader.name} is enough, since the proof would take {about(to_prove)} more episodes. "
            f"To run it unproven, freeze it with {freeze}."
        )
    elif left:
        step = f"Freeze it with {freeze}, or go on learning in case another is better: {searching}."
    else:
        step = f"Stop: {leader.name} is enough." + f" Freeze it with {freeze}." * (answer == DEPLOY)
    advice = Advice(Verdict(answer, " ".join(filter(None, [finding, notes, step]))))
    advice.answer, advice.finding, advice.episodes_left = answer, finding, left
    advice.run, advice.horizon = leader.name, None if leader.verifier else int(leader.horizon)
    return advice


def records(standing: Standing, ledger: Ledger) -> list[Record]:
    """Of each candidate that has run in `ledger`, the baseline first. The gains are those of `standing`."""
    found = []
    for index, name in enumerate(ledger.names):
        contest = standing.contest(index) if index else None
        if episodes := int(ledger.episodes[index]):
            counts = episodes, int(ledger.successes[index]), float(ledger.mean_queries[index])
            gains = (contest.evidence.gain, contest.interval) if contest else (None, None)
            found.append(Record(name, *counts, *gains))
    return found


def _finding(standing: Standing, count: int) -> tuple[str, str, int | None]:
    """The answer, its reason, and the episodes that would prove an unproven leader."""
    baseline, leader = standing.candidates[0], standing.leader
    episodes = f"{count:,} episode{'s' * (count != 1)}"
    if leader:
        name, contest = standing.candidates[leader].name, standing.contest(leader)
        own, other = (f"{standing.successes[one]:.0f} of {standing.episodes[one]:.0f}" for one in (leader, 0))
        figures = f"after {episodes} it has {contest.figures(baseline.name)}"
        tally = f"It succeeded in {own} episodes, and {baseline.name} in {other}."
        if contest.is_won:
            return DEPLOY, f"Run {name}: {figures}. {tally}", None
        if min(contest.interval) <= -1:
            figures = f"it leads after {episodes}"
        gains = np.subtract(*standing.belief.success()[:, [leader, 0]].T)
        # The median, because this advice is renewed after every episode.
        needed = contest.episodes_needed(proof_variance(standing), (gains.mean(), gains.var()), chance=0.5)
        return MORE_ROLLOUTS, f"Run {name} for now: {figures}. {tally} That is no proof yet.", needed
    if not standing.is_settled:
        return MORE_ROLLOUTS, f"Run {baseline.name} for now: nothing has beaten it in {episodes}.", None
    keep = Verdict.keep(int(baseline.horizon), "").answer
    if not standing.ledger.success.any():
        return keep, f"None of {episodes} succeeded, with any horizon that was tried.", None
    finding = f"Run {baseline.name}: nothing has beaten it in {episodes}."
    if tried := [index for index in range(1, len(standing.candidates)) if standing.episodes[index]]:
        closest = max(tried, key=standing.episodes.__getitem__)
        figures = standing.contest(closest).figures(baseline.name)
        finding += f" Its closest rival, {standing.candidates[closest].name}, has {figures}."
    return keep, finding, None
