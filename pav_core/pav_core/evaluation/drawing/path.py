"""One query: where its chunk takes the fingertips, seen from three sides."""

import numpy as np

from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.recorded import recorded_box, recorded_robot
from pav_core.evaluation.drawing.axes import Axes, ticks
from pav_core.evaluation.drawing.chunk import DROPPED, EXECUTED
from pav_core.evaluation.drawing.queries import Query, drawable
from pav_core.evaluation.drawing.shapes import FAINT, INK, MUTED, RED, Box, Dot, Drawing, Line, Shape, Text
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord

_VIEWS = (
    ("From above: y against x", 0, 1),
    ("From the side: z against x", 0, 2),
    ("From the front: z against y", 1, 2),
)
"""Each one's title, and the coordinates that run across and up."""
_LEFT, _TOP, _BOTTOM = 34, 20, 20
_TRAIL_POINTS = 150
_MARGIN = 0.05
"""m."""
_NEAR_WALL = 0.5
"""m. The views are widened to show a wall of the workspace that the arm comes this close to."""


def arm_of(record: EpisodeRecord) -> Robot | None:
    """None if the arm is unknown, or if the episode's states and chunks are not its joints and gripper."""
    robot = recorded_robot(record.info)
    if not (robot and record.decisions) or record.info.action_space.startswith("native"):
        return None
    widths = {len(step.measured) for step in record.steps}
    widths |= {width for one in record.decisions for width in (len(one.state), one.actions.shape[1])}
    return robot if widths == {robot.joints + 1} else None


class PathChart:
    """The views have one scale, in metres, which holds every chunk of the episode."""

    def __init__(self, record: EpisodeRecord, robot: Robot, width: int, height: int) -> None:
        self._chain = robot.chain
        extremes = [self._chain.points(drawable([one.state[:-1] for one in record.decisions])).reshape(-1, 3)]
        for decision in record.decisions:
            tips = self._fingertips(decision.state, decision.actions)
            extremes += [tips.min(axis=0), tips.max(axis=0)]
        points = np.vstack(extremes)
        ends = np.array([points.min(axis=0), points.max(axis=0)])
        box = recorded_box(record.info)
        # (2, 3) m: the lower and the upper wall along each axis; NaN where there is none nearby.
        self._walls = (
            np.full((2, 3), np.nan) if box is None else np.where(abs(box - ends) < _NEAR_WALL, box, np.nan)
        )
        shown = np.vstack([ends, self._walls])
        low, high = np.nanmin(shown, axis=0) - _MARGIN, np.nanmax(shown, axis=0) + _MARGIN
        measured = [step.measured for step in record.steps[:: len(record.steps) // _TRAIL_POINTS + 1]]
        trail = self._fingertips(record.decisions[0].state, *measured)

        column = width / len(_VIEWS)
        size = np.array([column - _LEFT - 6, height - _TOP - _BOTTOM])
        metres = size * max(((high - low)[[across, up]] / size).max() for _, across, up in _VIEWS)
        self._base = Drawing(width, height, "The arm, and the path of its fingertips")
        self._views = []
        for index, (title, across, up) in enumerate(_VIEWS):
            left, centre = index * column + _LEFT, (low + high)[[across, up]] / 2
            x, y = zip(centre - metres / 2, centre + metres / 2, strict=True)
            axes = Axes(Box(left, _TOP, left + size[0], _TOP + size[1]), x, y)
            self._views.append((axes, across, up))
            self._base.add(*axes.y_axis(ticks(y, 6)), *axes.x_axis(whole=False, grid=True))
            self._base.add(Text(left, 9, f"{title} (m)", INK, bold=True), *self._draw_walls(axes, across, up))
            self._base.add(axes.line(trail[:, across], trail[:, up], MUTED, opacity=0.6))

    def draw(self, query: Query) -> Drawing:
        drawing, decision = self._base.copy(), query.decision
        links = self._chain.points(drawable(decision.state[:-1]))
        tips = self._fingertips(decision.state, decision.actions)
        for axes, across, up in self._views:
            joints = axes.at(links[:, across], links[:, up])
            drawing.add(Line(joints, FAINT, 7, opacity=0.6), *(Dot(x, y, 2.5, MUTED) for x, y in joints[:-1]))
            drawing.add(*path_shapes(axes.at(tips[:, across], tips[:, up]), query.executed))
        return drawing

    def describe(self, query: Query) -> str:
        tips = self._fingertips(query.decision.state, query.decision.actions)
        travel, lowest = 100 * np.linalg.norm(np.diff(tips, axis=0), axis=1), tips[:, 2].min()
        words = (
            f"The fingertips travel {travel[: query.executed].sum():.1f} cm in the blue prefix, and "
            f"{travel.sum():.1f} cm in the whole chunk. Lowest point: z = {lowest:.3f} m"
        )
        if np.isnan(clearance := 100 * (lowest - self._walls[0, 2])):
            return f"{words}."
        return f"{words}, {abs(clearance):.1f} cm {'above' if clearance >= 0 else 'BELOW'} the table."

    def _fingertips(self, *rows: Floats) -> Floats:
        """States and actions, (J + 1,) or (n, J + 1) each -> (N, 3) m."""
        return self._chain.position(drawable(np.vstack(rows)[:, :-1]))

    def _draw_walls(self, axes: Axes, across: int, up: int) -> list[Shape]:
        """What lies outside the workspace is shaded."""
        shapes: list[Shape] = []
        for side, wall in enumerate(self._walls):
            if np.isfinite(wall[across]):
                shapes.append(
                    axes.band((axes.x[side], wall[across]), *axes.y, RED, 0.12, "Outside the workspace")
                )
            if np.isfinite(wall[up]):
                shapes.append(axes.band(axes.x, axes.y[side], wall[up], RED, 0.12, "Outside the workspace"))
        return shapes


def path_shapes(pixels: Floats, executed: int) -> list[Shape]:
    """`pixels` are (H + 1, 2): the fingertips at the query, and after each action of the chunk."""
    x, y = pixels[executed]
    return [
        Line(pixels[executed:], DROPPED, 1.6),
        Line(pixels[: executed + 1], EXECUTED, 3),
        Dot(x, y, 4, EXECUTED),
    ]
