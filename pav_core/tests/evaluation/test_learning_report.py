"""The report of `learn`."""

import html

import numpy as np
import pytest

from pav_core.control.learn.advice import Advice, Record
from pav_core.control.learn.course import Lesson
from pav_core.control.learn.ledger import Entry
from pav_core.evaluation.drawing.lesson import draw_lesson, trailing_mean
from pav_core.evaluation.drawing.shapes import GREEN, RED, Dot, Line
from pav_core.evaluation.report import write_learning_report
from pav_core.records.episode import Assignment


def make_lesson(task="fold", winner="fixed:8", outcomes="FfSsFs"):
    """A capital letter is an episode of the baseline."""
    advice = Advice(f"Verdict: deploy. Run {winner}.")
    advice.run = winner
    episodes = [
        Entry(Assignment("fixed:50" if letter.isupper() else winner, {}), letter in "Ss", 4, 100)
        for letter in outcomes
    ]
    records = [Record("fixed:50", 3, 1, 2.0, None, None), Record(winner, 3, 2, 12.5, 0.3, (0.1, 0.7))]
    return Lesson(task, "fixed:50", advice, records if episodes else [], episodes)


def test_the_trailing_mean():
    assert trailing_mean(np.array([1.0, 0, 0, 1, 1]), 2).tolist() == [1, 0.5, 0, 0.5, 1]


def test_each_episode_has_a_mark_in_its_candidates_row_and_the_gain_has_its_interval():
    shapes = draw_lesson(make_lesson(), 1000).shapes
    lines = [one for one in shapes if isinstance(one, Line) and one.colour in (GREEN, RED)]
    *marks, interval = lines
    marks.sort(key=lambda mark: mark.points[0, 0])
    assert [mark.colour for mark in marks] == [RED, RED, GREEN, GREEN, RED, GREEN]
    middle = np.mean([mark.points[:, 1] for mark in marks])
    assert [bool(mark.points[0, 1] < middle) for mark in marks] == [True, False] * 3
    (gain,) = (one for one in shapes if isinstance(one, Dot) and one.tip)
    assert gain.tip == "+30.0 points (+10.0 to +70.0)"
    assert np.interp(gain.x, interval.points[:, 0], (0.1, 0.7)) == pytest.approx(0.3)


def test_a_long_run_has_at_most_a_mark_for_each_pixel():
    assert len(draw_lesson(make_lesson(outcomes="Ss" * 5000), 1000).shapes) < 1300


def test_every_verdict_stands_above_the_charts_and_text_stays_text(tmp_path):
    text = "<script>&"
    lessons = [
        make_lesson(),
        make_lesson(text, text),
        make_lesson("new", "fixed:9", ""),
        make_lesson(outcomes="F"),
    ]
    write_learning_report(tmp_path / "report.html", lessons, {"bags": text})
    page = (tmp_path / "report.html").read_text()
    top = html.unescape(page.partition("<svg")[0])
    assert all(lesson.advice in top for lesson in lessons)
    assert page.count("<svg") == 3
    assert "<script" not in page
