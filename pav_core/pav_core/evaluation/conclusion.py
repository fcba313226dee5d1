"""The end of a series: the statistics, result file and report of `pav eval`, from the series' bags."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pav_core.control.learn.course import Lesson
from pav_core.control.results import EpisodeResult
from pav_core.control.selectors.spec import Spec
from pav_core.evaluation.analysis import Analysis, analyse, write_json
from pav_core.evaluation.learning import write_lessons
from pav_core.evaluation.logbook import Logbook
from pav_core.evaluation.report import write_learning_report, write_report
from pav_core.evaluation.timelines import Timeline, choose_examples
from pav_core.evaluation.trial_plan import trained_since
from pav_core.evaluation.verdict import with_verdict
from pav_core.evaluation.wording import as_text, lesson_text
from pav_core.records.errors import PavError
from pav_core.records.plugins import plugins
from pav_core.rollouts.bag import read_episode
from pav_core.verifier.card import read_card


def conclude(logbook: Logbook, stem: Path, *, simulated: bool) -> None:
    """Print the statistics. A comparison also leaves `stem`.json and `stem`.html, and judges its verifier."""
    bags: dict[EpisodeResult, Path] = {}
    fingerprints = set()
    for _, attempt in sorted(logbook.counted().items()):
        record = read_episode(logbook.bag(attempt))
        bags[replace(EpisodeResult.of(record), selector=attempt.selector)] = logbook.bag(attempt)
        fingerprints.add(record.info.policy_fingerprint)
    analysis = analyse(bags)
    if len(fingerprints) > 1:
        print(f"Warning: the policy's weights changed during the series: {', '.join(sorted(fingerprints))}")
    if len(logbook.plan.selectors) == 1:
        print(f"\n{as_text(analysis)}\n\nThe bags are in {stem.parent}")
        return
    try:
        analysis = _judged(analysis, logbook.plan.verifier, fingerprints, bags.values())
    except PavError as error:
        print(f"There is no verdict: {error}")
    # Discarding one selector's bad runs would flatter it, so the reader gets to see the counts.
    discards = Counter(attempt.selector for attempt in logbook.discarded())
    discarded = ", ".join(f"{discards[selector]} of {selector}" for selector in logbook.plan.selectors)
    about = {
        "source": f"blind trials on {_rig(simulated)}",
        "policy_fingerprint": ", ".join(sorted(fingerprints)),
        "bags": str(stem.parent),
        "discarded_and_repeated": discarded,
    }
    timelines = [Timeline.of(read_episode(bags[one], images=True)) for one in choose_examples(analysis)]
    write_json(Path(f"{stem}.json"), analysis, about)
    write_report(Path(f"{stem}.html"), analysis, about, timelines)
    print(f"Discarded and repeated: {discarded}\nResults: {stem}.json\nReport:  {stem}.html")
    print(f"\n{as_text(analysis)}")


def conclude_learning(lesson: Lesson, stem: Path, *, simulated: bool) -> None:
    """Print each candidate's record and the verdict, and leave them in `stem`.json and `stem`.html."""
    about = {"source": f"trials on {_rig(simulated)}", "bags": str(stem.parent)}
    write_lessons(Path(f"{stem}.json"), [lesson], about)
    write_learning_report(Path(f"{stem}.html"), [lesson], about)
    print(f"Results: {stem}.json\nReport:  {stem}.html\n\n{lesson_text(lesson)}")
    if not lesson.advice.is_final:
        print(f"To go on, run it again with episodes:= raised by up to {lesson.advice.episodes_left}.")


def _rig(simulated: bool) -> str:
    return "the simulator, over ROS" if simulated else "a robot"


def _judged(analysis: Analysis, verifier: str, fingerprints: set[str], bags: Iterable[Path]) -> Analysis:
    """The verdict is stored with a verifier of the user's, and only shown for a shipped one."""
    spec = Spec.parse(analysis.reference)
    if spec.name != "pav":
        return analysis
    if len(fingerprints) > 1:
        raise PavError("The trials ran more than one policy", "Compare again, under another name:=")
    if named := spec.values.get("verifier") or verifier:
        folder = Path(str(named)).expanduser()
        first = min(file.stat().st_mtime for bag in bags for file in bag.iterdir())
        if trained_since(folder, first):
            raise PavError(
                f"{folder} was trained after the first trial", "Compare again, under another name:="
            )
        return with_verdict(analysis, folder)
    for point in plugins("verifiers").values():
        if read_card(shipped := Path(point.load())).policy_fingerprint in fingerprints:
            return with_verdict(analysis, shipped, store=False)
    return analysis
