"""A video of a simulated episode: the arm with its proposed path, among the charts of `pav view`."""

import textwrap
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import imageio_ffmpeg
import numpy as np
import PIL.Image

from pav_core.arm.robot.franka import ARM_JOINTS
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.evaluation.drawing.chunk import ChunkChart
from pav_core.evaluation.drawing.path import path_shapes
from pav_core.evaluation.drawing.queries import Query, queries_of
from pav_core.evaluation.drawing.shapes import INK, MUTED, Drawing, Text
from pav_core.evaluation.drawing.timeline import draw_timeline
from pav_core.plugins.franka.simulator.cameras import FIXED_CAMERAS
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import EpisodeRecord
from pav_core.records.files import replacing

FRAME_RATE = 30
# Pixels. H.264 wants a frame's sides to be multiples of the block.
_BLOCK, _WIDTH = 16, 1184
_VIEW, _VIEW_CORNER = (640, 480), (0, 48)
_CHUNK, _CHUNK_CORNER = (520, 420), (656, 104)
_TIMELINE_CORNER = 0, 536
_THUMBNAIL = 72
_REASON_LETTERS, _REASON_LINES = 78, 3


class Moment(NamedTuple):
    overview: Image
    """(480, 640, 3), from the simulator's overview camera."""
    query: int
    """The newest decision's index."""
    step: float
    """Actions executed so far, with the share of the running one."""
    over: bool


def write_video(path: Path, frames: Iterator[PIL.Image.Image]) -> None:
    """H.264, which browsers play."""
    first, options = next(frames), ["-preset", "veryfast", "-movflags", "+faststart"]
    with replacing(path) as draft:
        writer = imageio_ffmpeg.write_frames(
            str(draft), first.size, fps=FRAME_RATE, quality=7, output_params=options
        )
        writer.send(None)
        with closing(writer):
            for frame in chain([first], frames):
                writer.send(frame.tobytes())


def compose(record: EpisodeRecord, moments: Iterable[Moment]) -> Iterator[PIL.Image.Image]:
    """One frame for each moment. The charts are drawn once a query, and only their cursors move."""
    queries, chunks = queries_of(record), ChunkChart(record, *_CHUNK, ARM_JOINTS)
    timeline = draw_timeline(record, _WIDTH)
    timeline_picture = timeline.picture()
    height = -(-(_TIMELINE_CORNER[1] + timeline.height) // _BLOCK) * _BLOCK
    drawn = None
    for moment in moments:
        query = queries[moment.query]
        if drawn != (moment.query, moment.over):
            drawn, chunk = (moment.query, moment.over), chunks.draw(query)
            still = Drawing(_WIDTH, height, "", [*_words(record, query, over=moment.over)]).picture()
            still.paste(chunk.picture(), _CHUNK_CORNER)
            still.paste(timeline_picture, _TIMELINE_CORNER)
            overlay = _overlay(record, query, over=moment.over)
        frame = still.copy()
        frame.paste(PIL.Image.fromarray(moment.overview), _VIEW_CORNER)
        frame.paste(overlay, _VIEW_CORNER, overlay)
        for chart, (left, top) in ((chunk, _CHUNK_CORNER), (timeline, _TIMELINE_CORNER)):
            if track := chart.track:
                x = left + round(track.x_at(moment.step))
                frame.paste(INK, (x - 1, top + int(track.box.top), x + 1, top + int(track.box.bottom)))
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


def _words(record: EpisodeRecord, query: Query, *, over: bool) -> Iterator[Text]:
    left, middle = _CHUNK_CORNER[0] + 4, _VIEW_CORNER[1] / 2
    ending = (
        f"{record.outcome.capitalize()} after {len(record.steps)} steps and {len(record.decisions)} queries"
    )
    yield Text(16, middle, f"\u201c{record.info.instruction[:60]}\u201d", INK, 19)
    yield Text(left, middle, ending if over else query.heading, INK, 19)
    reason = record.reason if over else query.decision.choice.reason
    for index, line in enumerate(textwrap.wrap(reason, _REASON_LETTERS, max_lines=_REASON_LINES)):
        yield Text(left, _VIEW_CORNER[1] + 8 + 17 * index, line, MUTED, 14)


def _overlay(record: EpisodeRecord, query: Query, *, over: bool) -> PIL.Image.Image:
    """What lies on the overview: the chunk's path, and the pictures that the policy saw."""
    decision = query.decision
    tips = fingertip_position(np.vstack([decision.state, decision.actions])[:, :ARM_JOINTS])
    shapes = [] if over else path_shapes(overview_pixels(tips), query.executed)
    overlay = Drawing(*_VIEW, "", shapes).picture(transparent=True)
    boundary = record.boundaries.get(decision.step)
    for index, image in enumerate(
        reversed([*boundary.images.values()] if boundary and boundary.images else [])
    ):
        small = PIL.Image.fromarray(image).resize((_THUMBNAIL, _THUMBNAIL))
        overlay.paste(small, (_VIEW[0] - (index + 1) * (_THUMBNAIL + 6), 6))
    return overlay
