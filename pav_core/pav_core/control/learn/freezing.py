"""What `learn` holds best for each task, as a verifier folder."""

from collections.abc import Sequence
from pathlib import Path

from pav_core.control.learn.course import Course, Lesson
from pav_core.control.learn.learner import Learner
from pav_core.control.learn.settings import parse_learn
from pav_core.control.selectors.spec import Spec
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.rollouts.summary import FolderIndex
from pav_core.verifier.checkpoint import Rule, write_rules


def freeze(folders: Sequence[Path], out: Path) -> list[Lesson]:
    """Write each task's leader to `out`, even if that is a fixed horizon. Return what was learnt."""
    courses: dict[str, tuple[EpisodeInfo, Course]] = {}
    for folder in folders:
        for info, course in latest_courses(FolderIndex(folder)):
            if info.task in courses:
                other = courses[info.task][1].folder
                raise PavError(
                    f"The task {info.task!r} was learnt both in {other} and in {folder}",
                    "Name one of them, or move the bags into one",
                )
            courses[info.task] = info, course
    if not courses:
        raise PavError("No episode of learn has a label", "Label them with `pav label`, or run more")
    conditions = {(info.policy_fingerprint, info.control_rate) for info, _ in courses.values()}
    if len(conditions) > 1:
        raise PavError(
            "The tasks were learnt with different policies or control rates, and a verifier serves one",
            "Keep each policy's bags in a folder of their own",
        )
    rules, lessons = {}, []
    for task, (_, course) in courses.items():
        lessons.append(lesson := course.lesson())
        leader, advice = course.leader, lesson.advice
        choice = (leader.verifier, leader.operating_point) if leader.verifier else int(leader.horizon)
        rules[task] = Rule(course.baseline, choice, advice.answer, advice.finding)
    [(fingerprint, rate)] = conditions
    write_rules(out, rules, control_rate=rate, policy_fingerprint=fingerprint)
    return lessons


def latest_courses(index: FolderIndex) -> list[tuple[EpisodeInfo, Course]]:
    """For each task, under the conditions, baseline and settings of its latest episode that counts."""
    folder = index.folder
    index.refresh()
    latest = {one.info.task: one for one in index.episodes if one.info.assignment and one.counts_as}
    courses = []
    for last in latest.values():
        baseline, settings = parse_learn(Spec.parse(last.info.selector), last.info.baseline)
        # The verifiers lie where `learn` ran, which is below `folder` if the user named a parent.
        home = next((path for path in last.path.parents if (path / "verifiers").is_dir()), folder)
        home = home if home.is_relative_to(folder) else folder
        courses.append((last.info, Learner(home, baseline, settings, index=index).course(last.info)))
    return courses
