"""Markers from arrays. Positions are (n, 3) m; colours are RGB in [0, 1], one for all or one a position."""

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

WHITE = (0.93, 0.93, 0.93)
GREY = (0.55, 0.55, 0.58)
_UPRIGHT = Rotation.identity()


def nothing() -> Marker:
    """Keeps a marker's id in use while there is nothing to draw under it."""
    return Marker(action=Marker.DELETE)


def solid(
    kind: int, centre: ArrayLike, size: ArrayLike, colour: ArrayLike, turn: Rotation = _UPRIGHT
) -> Marker:
    x, y, z, w = turn.as_quat().tolist()
    pose = Pose(position=Point(**_xyz(centre)), orientation=Quaternion(x=x, y=y, z=z, w=w))
    return Marker(type=kind, pose=pose, scale=Vector3(**_xyz(size)), color=_rgba(colour))


def path(positions: ArrayLike, width: float, colours: ArrayLike) -> Marker:
    return _listed(Marker.LINE_STRIP, positions, (width, 0, 0), colours, at_least=2)


def segments(ends: ArrayLike, width: float, colours: ArrayLike) -> Marker:
    """A line between each pair of positions."""
    return _listed(Marker.LINE_LIST, ends, (width, 0, 0), colours, at_least=2)


def beads(positions: ArrayLike, diameter: float, colours: ArrayLike) -> Marker:
    return _listed(Marker.SPHERE_LIST, positions, diameter, colours, at_least=1)


def label(centre: ArrayLike, words: str, height: float = 0.035, colour: ArrayLike = WHITE) -> Marker:
    if not words.strip():
        return nothing()
    # RViz 2 takes scale.x as the width of a space, and makes spaces enormous without it.
    marker = solid(Marker.TEXT_VIEW_FACING, centre, (height / 3, 0, height), colour)
    marker.text = words
    return marker


def _listed(kind: int, positions: ArrayLike, size: ArrayLike, colours: ArrayLike, at_least: int) -> Marker:
    points = np.reshape(positions, (-1, 3))
    if len(points) < at_least:
        return nothing()
    shared = np.ndim(colours) == 1
    return Marker(
        type=kind,
        scale=Vector3(**_xyz(size)),
        points=[Point(x=x, y=y, z=z) for x, y, z in points.astype(float).tolist()],
        color=_rgba(colours if shared else WHITE),
        colors=[] if shared else [_rgba(colour) for colour in np.asarray(colours)],
    )


def _xyz(values: ArrayLike) -> dict[str, float]:
    return dict(zip("xyz", np.full(3, values, dtype=float).tolist(), strict=True))


def _rgba(colour: ArrayLike) -> ColorRGBA:
    red, green, blue = np.asarray(colour, dtype=float).tolist()
    return ColorRGBA(r=red, g=green, b=blue, a=1.0)
