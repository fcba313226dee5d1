"""A video of a simulated episode: the arm with its proposed path, and the score curve beside it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cv2
import imageio_ffmpeg
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pav_core.arm.robot.franka import ARM_JOINTS
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.plugins.franka.simulator.cameras import FIXED_CAMERAS
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import Decision, EpisodeRecord
from pav_core.records.files import replacing
from pav_ros.monitor.scene import NEUTRAL, action_colours, score_colours

FRAME_RATE = 30
_WIDTH, _HEIGHT = 1184, 544
_HEADER = 64
_VIEW = (640, 480)
_THUMBNAIL = 72
_SUBPIXEL_BITS = 4
_INK, _FAINT, _PAPER = "#ececec", "#9a9ca3", "#202226"
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": _FAINT,
    "axes.facecolor": _PAPER,
    "axes.labelcolor": _FAINT,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "font.size": 10.5,
    "text.color": _INK,
    "text.parse_math": False,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
}


class Moment(NamedTuple):
    overview: Image
    """(480, 640, 3), from the simulator's overview camera."""
    query: int
    """The newest decision's index."""
    step: float
    """Actions executed so far, with the share of the running one."""
    over: bool


def write_video(path: Path, frames: Iterable[Image]) -> None:
    """H.264, which browsers play."""
    options = ["-movflags", "+faststart"]
    with replacing(path) as draft:
        writer = imageio_ffmpeg.write_frames(
            str(draft), (_WIDTH, _HEIGHT), fps=FRAME_RATE, quality=7, output_params=options
        )
        writer.send(None)
        with closing(writer):
            for frame in frames:
                writer.send(frame)


def compose(record: EpisodeRecord, moments: Iterable[Moment]) -> Iterator[Image]:
    """One frame for each moment. The charts are drawn once a query, and only their cursor moves."""
    drawn = None
    for moment in moments:
        decision = record.decisions[moment.query]
        if drawn != (moment.query, moment.over):
            drawn = moment.query, moment.over
            charts, score_axes = _draw_charts(record, *drawn)
        frame = charts.copy()
        view = moment.overview.copy()
        if not moment.over:
            _draw_path(view, decision, record.info.stride)
            _draw_cursor(frame, score_axes, min(moment.step - decision.step, decision.choice.horizon))
        boundary = record.boundaries.get(decision.step)
        for index, picture in enumerate(
            reversed([*boundary.images.values()] if boundary and boundary.images else [])
        ):
            right = _VIEW[0] - 6 - index * (_THUMBNAIL + 6)
            small = cv2.resize(picture, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
            view[6 : 6 + _THUMBNAIL, right - _THUMBNAIL : right] = small
        frame[_HEADER:, : _VIEW[0]] = view
        yield frame


def overview_pixels(points: Floats) -> Floats:
    """(n, 3) m in the base frame -> (n, 2): column and row in the overview camera's picture."""
    (camera,) = ElementTree.fromstring(f"<all>{FIXED_CAMERAS}</all>").findall("camera[@name='overview']")
    position, axes, fovy = (np.array(camera.attrib[key].split(), float) for key in ("pos", "xyaxes", "fovy"))
    right, back = axes[:3], np.cross(axes[:3], axes[3:])
    frame = np.array([right, np.cross(back, right), back])
    x, y, z = (frame / np.linalg.norm(frame, axis=1, keepdims=True)) @ (points - position).T
    focal = _VIEW[1] / 2 / np.tan(np.radians(fovy) / 2)
    return np.column_stack([_VIEW[0] / 2 - focal * x / z, _VIEW[1] / 2 + focal * y / z])


def _draw_path(view: Image, decision: Decision, stride: int) -> None:
    pixels = overview_pixels(fingertip_position(decision.actions[:, :ARM_JOINTS]))
    points = np.round(pixels * 2**_SUBPIXEL_BITS).astype(int).tolist()
    colours = (255 * action_colours(decision, stride)).tolist()
    horizon = decision.choice.horizon
    for index in reversed(range(1, len(points))):
        width = 3 if index < horizon else 1
        cv2.line(view, points[index - 1], points[index], colours[index], width, cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.circle(view, points[horizon - 1], 6 * 2**_SUBPIXEL_BITS, (255,) * 3, 2, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_cursor(frame: Image, axes: Axes, executed: float) -> None:
    column = round(axes.transData.transform((max(executed, 0), 0))[0])
    frame[round(_HEIGHT - axes.bbox.y1) : round(_HEIGHT - axes.bbox.y0), column : column + 2] = 236


def _draw_charts(record: EpisodeRecord, query: int, over: bool) -> tuple[Image, Axes]:
    decision = record.decisions[query]
    if over:
        status = f"{record.outcome} after {len(record.steps)} steps and {len(record.decisions)} queries"
    else:
        status = f"query {query + 1}: execute {decision.choice.horizon} of {len(decision.actions)} actions"
    with matplotlib.rc_context(_STYLE):
        figure = Figure((_WIDTH / 100, _HEIGHT / 100), dpi=100, facecolor=_PAPER)
        middle = 1 - _HEADER / 2 / _HEIGHT
        figure.text(0.015, middle, f"\u201c{record.info.instruction[:55]}\u201d", size=14, va="center")
        figure.text(0.6, middle, status, size=14, va="center", weight="bold")
        score_axes = figure.add_axes((0.6, 0.43, 0.38, 0.39))
        _plot_scores(score_axes, record, decision)
        _plot_horizons(figure.add_axes((0.6, 0.09, 0.38, 0.16)), record, query)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy(), score_axes


def _plot_scores(axes: Axes, record: EpisodeRecord, decision: Decision) -> None:
    choice, length = decision.choice, len(decision.actions)
    axes.axvspan(0, choice.horizon, color=NEUTRAL, alpha=0.2, linewidth=0)
    axes.set(xlim=(0, length * 1.02), xlabel="actions of the proposed chunk")
    if not len(choice.scores):
        axes.set(title=f"Selector {record.info.selector} gives no scores", yticks=[])
        return
    ends = np.minimum(record.info.stride * np.arange(1, len(choice.scores) + 1), length)
    axes.plot(ends, choice.scores, color=_FAINT, linewidth=1.5)
    axes.scatter(ends, choice.scores, s=55, c=score_colours(choice.scores, choice.threshold), zorder=3)
    axes.axhline(choice.threshold, color=_FAINT, linestyle="--", linewidth=1)
    # One scale for the whole episode, so that the curves of its queries can be compared.
    every = np.concatenate([[*one.choice.scores, one.choice.threshold] for one in record.decisions])
    margin = 0.08 * np.ptp(every) + 0.005
    axes.set(ylim=(every.min() - margin, every.max() + margin))
    axes.set_title("Score of each prefix (dashed: threshold; shaded: executed)", size=10.5)


def _plot_horizons(axes: Axes, record: EpisodeRecord, query: int) -> None:
    for index, decision in enumerate(record.decisions[: query + 1]):
        horizon = decision.choice.horizon
        alpha = 1 if index == query else 0.5
        axes.bar(decision.step, horizon, horizon, align="edge", color=NEUTRAL, alpha=alpha, edgecolor=_PAPER)
    last, length = record.decisions[-1], len(record.decisions[0].actions)
    axes.set(xlim=(0, last.step + last.choice.horizon), ylim=(0, length), yticks=[0, length], xlabel="step")
    axes.set_title("Horizon of each query", size=10.5)
