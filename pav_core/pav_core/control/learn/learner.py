"""Learning in one folder of bags. Everything that it knows is read from there."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pav_core.control.learn.course import Course, Draw
from pav_core.control.learn.settings import LearnSettings, learn_spec
from pav_core.control.learn.trainer import Trainer
from pav_core.control.learn.verifiers import Shelf
from pav_core.records.episode import EpisodeInfo
from pav_core.records.files import digest
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.layout import episode_path
from pav_core.rollouts.summary import FolderIndex
from pav_core.verifier.checkpoint import load_verifier

_EPISODES_TO_REPLAY = 5
"""A given verifier joins after so many, on which its operating points are found."""


class Learner:
    def __init__(
        self,
        folder: Path,
        baseline: int,
        settings: LearnSettings,
        *,
        verifier: Path | None = None,
        chunk_length: int = 0,
        niceness: int = 19,
        index: FolderIndex | None = None,
    ) -> None:
        """`verifier` joins the candidates. Training runs at `niceness`, to leave a control loop its core."""
        self.folder, self.baseline, self.settings = folder, baseline, settings
        self.given = (load_verifier(verifier), verifier) if verifier else None
        self.index = index or FolderIndex(folder)
        self._chunk_length, self._niceness = chunk_length, niceness
        self._shelves: dict[object, Shelf] = {}
        self._trainer = Trainer()

    def stamp(self, info: EpisodeInfo) -> EpisodeInfo:
        """With the settings and the baseline, so that the bags alone say how to go on."""
        return replace(info, selector=learn_spec(self.settings), baseline=self.baseline)

    def draw(self, info: EpisodeInfo, seeds: Sequence[int]) -> list[Draw]:
        """For episodes like `info`, one for each seed. Starts a training if one is due."""
        course = self.course(info)
        if course.awaits_given and self._admit_given(course):
            course = replace(course, awaits_given=False)
        if course.training_due and not self._trainer.is_busy:
            course.shelf.refresh()  # The last training may have ended a moment ago.
            if course.shelf.trained_at < course.training_due:
                self._trainer.start(course.order(self._niceness))
        options = course.options()
        odds = {draw.assignment.candidate: chance for draw, chance in options}
        # The count keeps the draws apart when a program starts again with the same seed.
        rngs = (np.random.default_rng([seed, len(course.bags), 3]) for seed in seeds)
        drawn = (options[rng.choice(len(options), p=list(odds.values()))][0] for rng in rngs)
        return [replace(draw, assignment=replace(draw.assignment, chances=odds)) for draw in drawn]

    def course(self, info: EpisodeInfo) -> Course:
        """Of the episodes of `info`'s task that ran under its conditions, as the folder is now."""
        self.index.refresh()
        kind = _kind(info)
        if kind not in self._shelves:
            name = f"{episode_path(Path(), info.task).name}-{digest(*kind[1:])[:6]}"
            self._shelves[kind] = Shelf(self.folder / "verifiers" / name)
        self._shelves[kind].refresh()
        bags = [one for one in self.index.episodes if _kind(one.info) == kind]
        shelf = self._shelves[kind]
        awaits_given = bool(self.given and not shelf.holds(self.given[0]))
        return Course(
            info.task,
            self.baseline,
            self.settings,
            self.folder,
            bags,
            shelf,
            self._chunk_length,
            awaits_given,
        )

    def unbegun(self, task: str) -> Course:
        """Of a task that has no episode."""
        return Course(task, self.baseline, self.settings, self.folder, [], Shelf(self.folder))

    def close(self) -> None:
        self._trainer.stop()

    def _admit_given(self, course: Course) -> bool:
        counted = [one.path for one in course.bags if one.counts_as]
        if not self.given or len(counted) < _EPISODES_TO_REPLAY:
            return False
        replayed = map(read_episode, counted[-_EPISODES_TO_REPLAY:])
        try:
            course.shelf.add_given(*self.given, course.task, self.baseline, replayed)
        except OSError:
            course.shelf.refresh()
            if not course.shelf.holds(self.given[0]):  # Otherwise another process was quicker.
                raise
        return True


def _kind(info: EpisodeInfo) -> tuple[object, ...]:
    """Episodes are compared only if these are equal: another policy or speed is another experiment."""
    return (
        info.task,
        info.policy_fingerprint,
        info.robot,
        info.action_space,
        float(info.control_rate),
        info.speed_scale,
        info.prefetch,
        info.latency,
        info.joining,
    )
