"""One query: the score of each prefix, above the proposed chunk with its executed part."""

import numpy as np

from pav_core.evaluation.drawing.axes import Axes, Span, legend, span_of
from pav_core.evaluation.drawing.queries import Query, drawable
from pav_core.evaluation.drawing.shapes import (
    AMBER,
    BLUE,
    FAINT,
    GREEN,
    GRID,
    INK,
    PURPLE,
    RED,
    Area,
    Box,
    Drawing,
    Shape,
    Text,
    Track,
)
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord
from pav_core.records.proposal import Choice

EXECUTED, DROPPED = BLUE, AMBER
_LEFT, _RIGHT = 62, 46
_SCORES = 22, 104
"""The top and the bottom of their box."""
_SHORTEST_LANE, _TALLEST_LANE = 22, 70
_AXIS_HEIGHT = 38
_SMALLEST_SCORE_RANGE = 0.04
_SMALLEST_JOINT_RANGE = 0.1
"""rad. On a narrower scale, the noise of a joint that stands still would look like motion."""


class ChunkChart:
    """The chunks of an episode share their scales, so that a small motion looks small."""

    def __init__(self, record: EpisodeRecord, width: int, height: int, joints: int = 0) -> None:
        """`joints` is 0 unless the actions are an arm's. Many columns make the chart taller than `height`."""
        first = record.decisions[0].actions
        self._columns, self._stride = first.shape[1], max(record.info.stride, 1)
        chunks = [one.actions for one in record.decisions if one.actions.shape[1] == self._columns]
        span = 0, max(1, *map(len, chunks))
        self._sent = self._targets(record)
        values = drawable(np.vstack([*chunks, self._sent]))
        self._base = base = Drawing(width, height, "The proposed chunk, its executed part and its scores")

        has_scores = any(len(one.choice.scores) for one in record.decisions)
        top = _SCORES[1] + 10 if has_scores else 4
        lane = float(
            np.clip((height - top - _AXIS_HEIGHT) // max(self._columns, 1), _SHORTEST_LANE, _TALLEST_LANE)
        )
        names = [*(f"joint {index + 1}" for index in range(joints)), "gripper"]
        smallest = _SMALLEST_JOINT_RANGE if joints else 1e-3
        self._lanes = []
        for column in range(self._columns if len(values) else 0):
            box = Box(_LEFT, top + column * lane, width - _RIGHT, top + (column + 1) * lane - 2)
            low, high = span_of(values[:, column], margin=0, at_least=smallest)
            self._lanes.append(Axes(box, span, span_of((low, high), margin=0.08)))
            base.add(
                Area(box.corners, GRID, 0.45),
                Text(4, (box.top + box.bottom) / 2, names[column] if joints else f"a[{column}]"),
                Text(box.right + 4, box.top + 5, f"{round(high, 3):.3g}", size=9),
                Text(box.right + 4, box.bottom - 5, f"{round(low, 3):.3g}", size=9),
            )
        whole = Box(_LEFT, _SCORES[0] if has_scores else top, width - _RIGHT, top + self._columns * lane)
        self._whole = Axes(whole, span, (0, 1))
        key = [("executed", EXECUTED), ("dropped", DROPPED)]
        key += [("what ran instead", FAINT)] * bool(len(self._sent))
        base.add(*self._whole.x_axis(), *legend(key, 200, whole.bottom + 18, width)[0])
        base.add(Text(4, whole.bottom + 27, "Actions of the proposed chunk", INK, bold=True))
        base.height = int(whole.bottom) + _AXIS_HEIGHT

    def draw(self, query: Query) -> Drawing:
        drawing, decision, whole = self._base.copy(), query.decision, self._whole
        drawing.track = Track(whole.box, query.step, query.step + int(whole.x[1]))
        drawing.add(whole.band((0, query.executed), 0, 1, EXECUTED, 0.08))
        if decision.actions.size and decision.actions.shape[1] == self._columns:
            actions = drawable(decision.actions)
            # Action k stands at k + 1, where the prefix that ends with it has its score.
            ends, joint = np.arange(1, len(actions) + 1), max(query.executed - 1, 0)
            sent = self._sent[query.step : query.step + len(actions)]
            for column, lane in enumerate(self._lanes):
                if len(sent) > joint + 1:
                    drawing.add(lane.line(ends[joint : len(sent)], sent[joint:, column], FAINT, 1.5))
                drawing.add(lane.line(ends[joint:], actions[joint:, column], DROPPED, 1.2))
                if query.executed:
                    kept = [0, *range(query.executed)]
                    drawing.add(lane.line(range(query.executed + 1), actions[kept, column], EXECUTED, 2.2))
        drawing.add(whole.line(decision.choice.horizon, (0, 1), EXECUTED))
        if query.cut:
            drawing.add(whole.line(query.executed, (0, 1), PURPLE, 1.5))
        if len(decision.choice.scores):
            drawing.add(*self._draw_scores(decision.choice))
        return drawing

    def _draw_scores(self, choice: Choice) -> list[Shape]:
        scores, threshold = drawable(choice.scores), threshold_of(choice)
        axes = Axes(self._whole.box._replace(bottom=_SCORES[1]), self._whole.x, score_span(choice))
        ends = np.minimum(self._stride * np.arange(1, len(scores) + 1), axes.x[1])
        shapes: list[Shape] = [Text(4, 9, "Prefix score (higher is safer)", INK, bold=True), *axes.y_axis()]
        shapes.append(axes.line(ends, scores, FAINT, 1.5))
        if threshold:
            line = axes.line(axes.x, threshold, INK, dashed=True)
            shapes += [line, Text(axes.box.right + 6, line.points[0, 1], "needed", INK, 10)]
        for end, score, colour in zip(ends, scores, score_colours(choice), strict=True):
            shapes.append(axes.dot(end, score, colour, 3.5 if len(scores) <= 25 else 2.2))
        return shapes

    def _targets(self, record: EpisodeRecord) -> Floats:
        """(steps, A), or no rows where they cannot be laid beside the chunks. A dry run executes nothing."""
        fit = all(
            one.step == index and one.target.shape == (self._columns,)
            for index, one in enumerate(record.steps)
        )
        if record.is_dry_run or not fit or not record.steps:
            return np.zeros((0, self._columns))
        return drawable([step.target for step in record.steps])


def threshold_of(choice: Choice) -> float | None:
    """None for a rule that compares its scores with no threshold."""
    return choice.threshold if 0 < choice.threshold < np.inf else None


def score_span(choice: Choice) -> Span:
    """Each query's scores have a scale of their own: they differ far more between queries than within one."""
    levels = drawable([*choice.scores, threshold_of(choice) or choice.scores[0]])
    return span_of(levels, margin=0.12, at_least=_SMALLEST_SCORE_RANGE)


def score_colours(choice: Choice) -> list[str]:
    """Green for a prefix whose score reaches the threshold, red for one that misses it, else blue."""
    threshold = threshold_of(choice)
    return [BLUE if threshold is None else GREEN if score >= threshold else RED for score in choice.scores]
