"""The arm as markers, from its kinematics alone, so that a bag shows it with no meshes or TF."""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import Marker

from pav_core.arm.robot.description import Robot
from pav_core.records.arrays import Floats
from pav_ros.monitor.shapes import GREY, WHITE, beads, nothing, solid

_THICKNESS = 0.06
"""Of the links, as a share of the arm's length. The sizes below are in units of that thickness."""
_FINGER_SIZE = np.array([0.25, 0.15, 0.7])
_OPENING = 1.0
_OPACITY = 0.3
"""The paths start between the fingers, and a short prefix lies wholly inside or behind the hand."""


def part_count(robot: Robot) -> int:
    return robot.joints + 4


def arm_markers(robot: Robot, state: Floats) -> list[Marker]:
    """A link up to each joint and to the hand, the joints, and two schematic fingers at `state`, (J + 1,)."""
    points, tool = robot.chain.points(state[:-1]), robot.chain.pose(state[:-1])[:3, :3]
    thickness = _THICKNESS * np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    fingers, size = [nothing(), nothing()], thickness * _FINGER_SIZE
    if robot.has_hand:
        spread = (thickness * _OPENING * (1 - np.clip(state[-1], 0, 1)) + size[1]) / 2
        centres = [points[-1] + tool @ (0, side * spread, -size[2] / 2) for side in (1, -1)]
        fingers = [solid(Marker.CUBE, centre, size, GREY, Rotation.from_matrix(tool)) for centre in centres]
        points[-1] -= tool[:, 2] * size[2]
    links = [_link(start, end, thickness) for start, end in pairwise(points)]
    parts = [*links, beads(points[1:-1], 1.2 * thickness, GREY), *fingers]
    for part in parts:
        part.color.a = _OPACITY
    return parts


def _link(start: Floats, end: Floats, thickness: float) -> Marker:
    if (length := float(np.linalg.norm(end - start))) < 1e-6:  # Two joints at one place.
        return nothing()
    upright = Rotation.align_vectors([end - start], [(0, 0, 1)])[0]
    return solid(Marker.CYLINDER, (start + end) / 2, (thickness, thickness, length), WHITE, upright)
