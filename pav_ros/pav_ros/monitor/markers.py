"""A scene as markers. The same names and ids go out every time, so a viewer's marker count stays flat."""

import textwrap
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor
from visualization_msgs.msg import Marker, MarkerArray

from pav_core.evaluation.drawing.chunk import DROPPED, EXECUTED, score_colours, score_span, threshold_of
from pav_core.evaluation.drawing.shapes import printable
from pav_core.records.arrays import Floats
from pav_core.records.episode import Decision
from pav_core.records.proposal import Choice
from pav_ros.monitor.arm import arm_markers, part_count
from pav_ros.monitor.scene import Scene
from pav_ros.monitor.shapes import GREY, WHITE, beads, label, nothing, path, segments

# The charts stand upright beyond the arm's reach, facing the layout's camera. Corners and sizes are in m.
_SCORES_CORNER = np.array([0.95, 0.0, 0.48])
_HORIZONS_CORNER = np.array([0.95, 0.0, 0.08])
_CHART_SIZE = np.array([0.55, 0.0, 0.26])
_SURPRISE = (0.9, 0.3, 0.9)
_ALARM = (1.0, 0.25, 0.25)
_MIN_BARS = 10
_LINE_LENGTH, _REASON_LINES = 70, 3


def scene_markers(scene: Scene) -> MarkerArray:
    """In the robot's base frame. The stamps are zero, which viewers read as "now"."""
    # A decision can overtake its episode's start, which says whether it may be shown.
    decision, robot = scene.decision if scene.info else None, scene.robot
    points = robot.chain.position(decision.actions[:, :-1]) if decision else np.zeros((0, 3))
    groups = {
        "arm": (part_count(robot), [] if scene.state is None else arm_markers(robot, scene.state)),
        "executed": (1, [path(np.array(scene.trail), 0.004, WHITE)]),
        "proposed": (3, _proposed(decision, points, scene.stride) if decision else []),
        "cut": (2, _cut(decision, points, scene.surprises) if decision else []),
        "scores": (6, _scores(decision.choice) if decision else []),
        "horizons": (4, _horizons(np.array(scene.horizons), len(decision.actions)) if decision else []),
        "status": (1, [label((0.65, 0, 0.95), _status(scene), 0.04, _ALARM if scene.alarm else WHITE)]),
    }
    array = MarkerArray()
    for namespace, (count, drawn) in groups.items():
        for index in range(count):
            marker = drawn[index] if drawn else nothing()
            marker.header.frame_id, marker.ns, marker.id = robot.base, namespace, index
            array.markers.append(marker)
    return array


def _proposed(decision: Decision, points: Floats, stride: int) -> list[Marker]:
    """The fingertips' path: thick up to the cut and thin after it, with a bead for each score."""
    horizon, scores = decision.choice.horizon, decision.choice.scores
    ends = np.minimum(stride * np.arange(1, len(scores) + 1), len(points)) - 1
    return [
        path(points[:horizon], 0.011, _rgb(EXECUTED)),
        path(points[horizon - 1 :], 0.003, _rgb(DROPPED)),
        beads(points[ends], 0.014, _score_colours(decision.choice)),
    ]


def _cut(decision: Decision, points: Floats, surprises: Sequence[Floats]) -> list[Marker]:
    horizon = decision.choice.horizon
    point = points[horizon - 1]
    cuts = beads([point, *surprises], 0.028, [WHITE, *[_SURPRISE] * len(surprises)])
    return [cuts, label(point + np.array([0.1, -0.1, 0]), f"h = {horizon}")]


def _scores(choice: Choice) -> list[Marker]:
    if not len(choice.scores):
        return []
    span, line = score_span(choice), nothing()
    if threshold := threshold_of(choice):
        level = np.interp(threshold, span, (0, 1))
        # A little in front of the bars, which would otherwise hide it.
        line = segments(_on_chart(_SCORES_CORNER, [0, 1], [level, level]) - (0, 0.03, 0), 0.003, WHITE)
    heights = np.interp(choice.scores, span, (0, 1))
    return [
        *_chart(_SCORES_CORNER, "prefix score (higher is safer)", heights, _score_colours(choice)),
        line,
        *(label(_on_chart(_SCORES_CORNER, 1.1, up), f"{span[up]:.2f}", 0.03) for up in (0, 1)),
    ]


def _score_colours(choice: Choice) -> Floats:
    return np.reshape([_rgb(colour) for colour in score_colours(choice)], (-1, 3))


def _rgb(colour: str) -> Floats:
    return np.array(ImageColor.getrgb(colour)) / 255


def _horizons(horizons: Floats, chunk_length: int) -> list[Marker]:
    colours = np.tile(_rgb(EXECUTED), (len(horizons), 1))
    return [
        *_chart(_HORIZONS_CORNER, "horizon of each query", np.minimum(horizons / chunk_length, 1), colours),
        label(_on_chart(_HORIZONS_CORNER, 1.1, 1), str(chunk_length), 0.03),
    ]


def _chart(corner: Floats, title: str, heights: Floats, colours: Floats) -> list[Marker]:
    """Bars, (n,) in [0, 1], their frame and their title."""
    slots = max(len(heights), _MIN_BARS)
    across = np.repeat((np.arange(len(heights)) + 0.5) / slots, 2)
    up = np.column_stack([np.zeros(len(heights)), np.maximum(heights, 0.01)]).ravel()
    return [
        segments(_on_chart(corner, across, up), 0.75 * _CHART_SIZE[0] / slots, np.repeat(colours, 2, axis=0)),
        segments(_on_chart(corner, [0, 1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1, 1, 0]), 0.002, GREY),
        label(_on_chart(corner, 0.5, 1.14), title),
    ]


def _on_chart(corner: Floats, across: ArrayLike, up: ArrayLike) -> Floats:
    """Shares of a chart's width and height -> (..., 3) m."""
    return corner + _CHART_SIZE * np.stack([across, np.zeros_like(across), up], axis=-1)


def _status(scene: Scene) -> str:
    if scene.info is None:
        return "waiting for an episode"
    instruction = scene.info.instruction[:_LINE_LENGTH]
    selector = "selector hidden" if scene.hidden else scene.info.selector[:_LINE_LENGTH]
    lines = [instruction, f"{selector}, step {scene.steps}, {scene.outcome or 'running'}"]
    lines += textwrap.wrap(scene.reason[: _LINE_LENGTH * _REASON_LINES], _LINE_LENGTH)
    if scene.value is not None:
        lines.append(f"chance of success {scene.value:.0%}")
    if scene.alarm:
        lines.append("ALARM: the episode looks lost")
    return "\n".join(map(printable, lines))
