"""The charts' geometry, and what no value in a bag may do to them."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ImageColor
from rollout_samples import make_record

from pav_core.evaluation.drawing.axes import Axes, ticks
from pav_core.evaluation.drawing.chunk import DROPPED, EXECUTED, ChunkChart
from pav_core.evaluation.drawing.queries import queries_of
from pav_core.evaluation.drawing.shapes import GREEN, RED, Area, Box, Dot, Drawing, Line, Text
from pav_core.evaluation.drawing.timeline import draw_timeline
from pav_core.records.episode import Check, Decision
from pav_core.records.proposal import Choice


def test_svg_and_pixels_put_a_shape_in_the_same_place():
    axes = Axes(Box(10, 20, 110, 70), (1, 100), (0, 1), log_x=True)
    drawing = Drawing(120, 80, "", [axes.band((10, 100), 0, 0.5, RED, 1), Text(0, 9, "<&\x00\udcff")])
    path = ElementTree.fromstring(drawing.svg()).find("{*}path")
    corners = np.array(path.get("d")[1:-1].split(), float).reshape(-1, 2).cumsum(axis=0)
    assert corners.tolist() == [[60, 70], [110, 70], [110, 45], [60, 45]]
    rows, columns = np.nonzero((np.asarray(drawing.picture()) == ImageColor.getrgb(RED)).all(axis=2))
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (60, 109, 45, 69)


@pytest.mark.parametrize(
    ("span", "whole", "expected"),
    [((0, 101), True, [0, 50, 100]), ((0, 2), True, [0, 1, 2]), ((-0.21, 0.5), False, [-0.2, 0, 0.2, 0.4])],
)
def test_ticks_are_round(span, whole, expected):
    assert ticks(span, 5, whole=whole) == pytest.approx(expected)


def test_a_cut_or_the_end_shortens_what_was_executed():
    record = make_record(steps=27)
    record.checks = [Check(5, 1, 2), Check(10, 3, 2, cut=True), Check(14, 3, 2, cut=True)]
    assert [(query.executed, bool(query.cut)) for query in queries_of(record)] == [
        (10, True),
        (4, True),
        (7, False),
    ]


def test_the_chunk_turns_amber_at_the_horizon_where_its_score_stands():
    scores = np.array([0.9, 0.8, 0.3, 0.2])
    decision = Decision(0, np.zeros(1), np.arange(20.0)[:, None], Choice(10, scores, scores, 0.5))
    record = replace(make_record(), decisions=[decision])
    drawing = ChunkChart(record, 500, 300).draw(queries_of(record)[0])
    lines = {(one.colour, len(one.points)): one.points for one in drawing.shapes if isinstance(one, Line)}
    dots = [one for one in drawing.shapes if isinstance(one, Dot) and one.colour in (GREEN, RED)]
    assert [dot.colour for dot in dots] == [GREEN, GREEN, RED, RED]
    assert lines[EXECUTED, 11][-1].tolist() == lines[DROPPED, 11][0].tolist()
    assert lines[EXECUTED, 11][-1, 0] == dots[1].x == drawing.track.x_at(10)


def test_a_bar_is_as_high_as_its_horizon():
    record = make_record()
    record.decisions[1] = replace(record.decisions[1], choice=Choice(40))
    drawing = draw_timeline(record, 800)
    first, second = (one.points for one in drawing.shapes if isinstance(one, Area))
    assert np.ptp(second[:, 1]) == pytest.approx(4 * np.ptp(first[:, 1]))
    assert second[0, 0] == drawing.track.x_at(10)


anything = st.floats(-3, 3) | st.floats()
decisions = st.builds(
    Decision,
    st.integers(0, 30),
    st.just(np.zeros(2)),
    arrays(float, st.tuples(st.integers(0, 6), st.integers(0, 3)), elements=anything),
    st.builds(
        Choice,
        st.integers(0, 9),
        scores=arrays(float, st.integers(0, 3), elements=anything),
        threshold=anything,
        value=st.none() | anything,
    ),
)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(decisions, min_size=1, max_size=3), st.integers(0, 5), anything, st.booleans())
def test_a_damaged_episode_is_drawn_with_finite_numbers(decisions, stride, surprise, is_cut):
    record = make_record(steps=5, stride=stride)
    record.decisions = sorted(decisions, key=lambda decision: decision.step)
    record.checks = [Check(3, surprise, surprise, cut=is_cut)]
    chart = ChunkChart(record, 500, 300)
    for drawing in (draw_timeline(record, 800), *map(chart.draw, queries_of(record))):
        assert not re.search(r"\b(nan|inf)\b", drawing.svg())
