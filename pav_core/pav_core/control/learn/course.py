"""The learning of one task at one moment: what its bags say, and what the next episode may run."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pav_core.control.learn.advice import Advice, Record, advise, records
from pav_core.control.learn.allocation import chances, is_proving
from pav_core.control.learn.candidates import Candidate, fixed_horizons
from pav_core.control.learn.ledger import EXPLORE, Entry, Ledger
from pav_core.control.learn.settings import LearnSettings
from pav_core.control.learn.standing import PATIENCE, Standing
from pav_core.control.learn.trainer import Order
from pav_core.control.learn.verifiers import Shelf
from pav_core.records.episode import Assignment
from pav_core.rollouts.summary import EpisodeSummary

TRAININGS = (100, 250, 400)
"""Episodes of a task after which a verifier is trained. The later ones need the search to be still open."""
_EXPLORING_SHARES = (0.25, 0.5, 0.0)
"""After each training, the share of episodes that vary the horizon within them, to teach the next."""


@dataclass(frozen=True)
class Draw:
    """What an episode runs: `spec`, with the arguments of `make_selector`."""

    assignment: Assignment
    spec: str
    verifier: Path | None = None
    baseline: int | None = None


@dataclass(frozen=True)
class Lesson:
    """What has been learnt of one task."""

    task: str
    baseline: str
    advice: Advice
    records: list[Record]
    episodes: list[Entry]
    """Those that count, in order of time."""


@dataclass(frozen=True)
class Course:
    task: str
    baseline: int
    settings: LearnSettings
    folder: Path
    bags: list[EpisodeSummary]
    """Of the task, whether they count or not."""
    shelf: Shelf
    chunk_length: int = 0
    """The policy's; 0 if only the bags can tell."""
    awaits_given: bool = False
    """Whether a verifier that the user gave is still to join."""

    @cached_property
    def entries(self) -> list[Entry]:
        return [
            Entry(one.info.assignment, one.counts_as == "success", one.queries, one.steps)
            for one in self.bags
            if one.info.assignment and one.counts_as
        ]

    @cached_property
    def _trains(self) -> bool:
        return self.settings.verifiers and any(entry.success for entry in self.entries)

    @cached_property
    def candidates(self) -> list[Candidate]:
        baseline = self.baseline
        recorded = min((one.chunk_length for one in self.bags if one.chunk_length), default=0)
        if not (chunk_length := self.chunk_length or recorded):
            return [Candidate.fixed(baseline)]
        return fixed_horizons(baseline, max(chunk_length, baseline)) + self.shelf.candidates()

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.of(self.entries, [candidate.name for candidate in self.candidates])

    @cached_property
    def standing(self) -> Standing:
        expects_more = self.awaits_given or (self._trains and not self.shelf.trained_at)
        whole = Standing(self.candidates, self.ledger, self.settings, expects_more=expects_more)
        return whole.since_last_change()

    @property
    def leader(self) -> Candidate:
        return self.candidates[self.standing.leader]

    @cached_property
    def training_due(self) -> int:
        """The count of `TRAININGS` that awaits its verifier; 0 for none."""
        due = max((count for count in TRAININGS if count <= len(self.entries)), default=0)
        return due if self._trains and self.shelf.trained_at < due and not self.standing.is_settled else 0

    def order(self, niceness: int) -> Order:
        """Training also takes the task's other episodes, if their contexts are of the same kind."""
        counted = [one for one in self.bags if one.counts_as]
        [(source, _)] = Counter(one.info.context_source for one in counted).most_common(1)
        return Order(
            shelf=self.shelf.folder,
            task=self.task,
            bags=list(dict.fromkeys(one.path for one in counted if one.info.context_source == source)),
            anchor=round(self.leader.anchor),
            episodes=self.training_due,
            niceness=niceness,
        )

    def options(self) -> list[tuple[Draw, float]]:
        """What the next episode may run, each with its chance."""
        if not self.entries:
            return [(_draw(self.candidates[0]), 1.0)]
        standing = self.standing
        passed = sum(count <= len(self.entries) for count in TRAININGS)
        share = _EXPLORING_SHARES[passed - 1] if passed and self._trains else 0.0
        is_busy = standing.is_settled or standing.challenger is not None or is_proving(standing)
        exploring = 0.0 if is_busy or self.shelf.fault else share
        options = [
            (_draw(candidate), (1 - exploring) * float(chance))
            for candidate, chance in zip(self.candidates, chances(standing), strict=True)
        ]
        return [option for option in [*options, (_exploration(self._guide()), exploring)] if option[1]]

    def _guide(self) -> Candidate:
        """What to explore around: the leader if it is a verifier, or else the newest one that was trained.

        Only around a verifier do rollouts try the very short horizons that its delicate phases may need.
        """
        pairs = zip(self.candidates, self.standing.open, strict=True)
        trained = [one for one, is_open in pairs if is_open and one.is_trained]
        return (
            self.leader if self.leader.verifier or not trained else min(trained, key=lambda one: one.horizon)
        )

    def advice(self) -> Advice:
        standing, count = self.standing, len(self.entries)
        # Each verifier that is still to come makes the search longer.
        coming = TRAININGS[-1] if self.settings.verifiers else 0
        left = max(coming - count, 0) + PATIENCE if self.shelf.trained_at < coming else standing.patience_left
        notes = []
        if len(standing.ledger) < len(self.ledger):
            notes.append("An earlier leader fell behind the baseline, so only the episodes since then count.")
        if self.shelf.fault:
            notes.append(f"It tries no new verifier, because training failed: {self.shelf.fault}")
        return advise(standing, count, max(left, 20), self.folder, " ".join(notes))

    def lesson(self) -> Lesson:
        found = records(self.standing, self.ledger)
        if explored := [entry for entry in self.entries if entry.assignment.candidate == EXPLORE]:
            queries = float(np.mean([entry.queries for entry in explored]))
            successes = sum(entry.success for entry in explored)
            found.append(Record(EXPLORE, len(explored), successes, queries, None, None))
        return Lesson(self.task, self.candidates[0].name, self.advice(), found, self.entries)


def _draw(candidate: Candidate) -> Draw:
    spec = f"pav:{candidate.operating_point!r}" if candidate.verifier else candidate.name
    return Draw(Assignment(candidate.name, {}), spec, candidate.verifier)


def _exploration(around: Candidate) -> Draw:
    if around.verifier:
        return Draw(Assignment(EXPLORE, {}), f"explore:{around.operating_point!r}", around.verifier)
    return Draw(Assignment(EXPLORE, {}), "explore", baseline=int(around.horizon))
