"""A scene as markers. The same names and ids go out every time, so a viewer's marker count stays flat."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from visualization_msgs.msg import Marker, MarkerArray

from pav_core.arm.robot.franka import ARM_JOINTS, HOME
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.records.arrays import Floats
from pav_core.records.episode import Decision
from pav_ros.monitor.arm import arm_markers
from pav_ros.monitor.scene import NEUTRAL, Scene, action_colours, score_colours
from pav_ros.monitor.shapes import GREY, WHITE, beads, label, nothing, path, segments

# The charts stand upright beyond the arm's reach, facing the layout's camera. Corners and sizes are in m.
_SCORES_CORNER = np.array([0.95, 0.0, 0.48])
_HORIZONS_CORNER = np.array([0.95, 0.0, 0.08])
_CHART_SIZE = np.array([0.55, 0.0, 0.26])
_SURPRISE = (0.9, 0.3, 0.9)
_ALARM = (1.0, 0.25, 0.25)
_MIN_BARS = 10
_MAX_INSTRUCTION = 70

_ARM_PARTS = len(arm_markers(np.append(HOME, 0)))


def scene_markers(scene: Scene, robot: str) -> MarkerArray:
    """In the base frame of `robot`. The stamps are zero, which viewers read as "now"."""
    decision = scene.decision
    groups = {
        "arm": (_ARM_PARTS, [] if scene.state is None else arm_markers(scene.state)),
        "executed": (1, [path(np.array(scene.trail), 0.004, WHITE)]),
        "proposed": (3, _proposed(decision, scene.stride) if decision else []),
        "cut": (2, _cut(decision, scene.surprises) if decision else []),
        "scores": (5, _scores(decision) if decision else []),
        "horizons": (4, _horizons(np.array(scene.horizons), len(decision.actions)) if decision else []),
        "status": (1, [label((0.65, 0, 0.95), _status(scene), 0.04, _ALARM if scene.alarm else WHITE)]),
    }
    array = MarkerArray()
    for namespace, (count, drawn) in groups.items():
        for index in range(count):
            marker = drawn[index] if drawn else nothing()
            marker.header.frame_id, marker.ns, marker.id = f"{robot}_link0", namespace, index
            array.markers.append(marker)
    return array


def _proposed(decision: Decision, stride: int) -> list[Marker]:
    """The fingertips' path: thick up to the cut and thin after it, with a bead where each block ends."""
    points = fingertip_position(decision.actions[:, :ARM_JOINTS])
    choice = decision.choice
    colours = action_colours(decision, stride)
    kept, dropped, ends = (
        slice(choice.horizon),
        slice(choice.horizon - 1, None),
        slice(stride - 1, None, stride),
    )
    return [
        path(points[kept], 0.011, colours[kept]),
        path(points[dropped], 0.003, colours[dropped]),
        beads(points[ends], 0.014, colours[ends]),
    ]


def _cut(decision: Decision, surprises: Sequence[Floats]) -> list[Marker]:
    horizon = decision.choice.horizon
    point = fingertip_position(decision.actions[horizon - 1, :ARM_JOINTS])
    cuts = beads([point, *surprises], 0.028, [WHITE, *[_SURPRISE] * len(surprises)])
    return [cuts, label(point + np.array([0.1, -0.1, 0]), f"h = {horizon}")]


def _scores(decision: Decision) -> list[Marker]:
    choice = decision.choice
    if not len(choice.scores):
        return []
    level = np.clip(choice.threshold, 0, 1)
    return [
        *_chart(
            _SCORES_CORNER,
            "score of each block",
            np.clip(choice.scores, 0, 1),
            score_colours(choice.scores, choice.threshold),
        ),
        # A little in front of the bars, which would otherwise hide it.
        segments(_on_chart(_SCORES_CORNER, [0, 1], [level, level]) - (0, 0.03, 0), 0.003, WHITE),
        label(_on_chart(_SCORES_CORNER, 1.1, level), f"{level:.2f}", 0.03),
    ]


def _horizons(horizons: Floats, chunk_length: int) -> list[Marker]:
    colours = np.tile(NEUTRAL, (len(horizons), 1))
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
    instruction = "".join(c if c.isprintable() else " " for c in scene.info.instruction[:_MAX_INSTRUCTION])
    selector = "selector hidden" if scene.hidden else scene.info.selector[:_MAX_INSTRUCTION]
    lines = [instruction, f"{selector}, step {scene.steps}, {scene.outcome or 'running'}"]
    if scene.value is not None:
        lines.append(f"chance of success {scene.value:.0%}")
    if scene.alarm:
        lines.append("ALARM: the episode looks lost")
    return "\n".join(lines)
