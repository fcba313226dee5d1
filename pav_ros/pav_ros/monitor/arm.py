"""The arm as markers, from its kinematics alone, so that a bag shows it with no URDF, meshes or TF."""

import numpy as np
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import Marker

from pav_core.arm.robot.franka import ARM_JOINTS, GRIPPER_WIDTH
from pav_core.arm.robot.kinematics import DH_PARAMETERS, FINGERTIP_OFFSET, FLANGE_OFFSET
from pav_core.records.arrays import Floats
from pav_ros.monitor.shapes import GREY, WHITE, beads, solid

# Each link's axis, from one point to another in the frame of the joint that moves it, and its diameter (m).
_LINKS = (
    (1, (0, 0, -DH_PARAMETERS[0][1]), (0, 0, 0), 0.11),
    (3, (0, 0, -DH_PARAMETERS[2][1]), (0, 0, -0.08), 0.09),
    (3, (0, 0, -0.08), (DH_PARAMETERS[3][0], 0, 0), 0.09),
    (4, (0, 0, 0), (DH_PARAMETERS[4][0], 0.1, 0), 0.08),
    (5, (0, 0, 0.1 - DH_PARAMETERS[4][1]), (0, 0, 0), 0.08),
    (6, (0, 0, 0), (DH_PARAMETERS[6][0], 0, 0), 0.07),
    (7, (0, 0, 0), (0, 0, FLANGE_OFFSET), 0.07),
)
_HAND_TURN = Rotation.from_euler("z", -np.pi / 4).as_matrix()
_FINGER_SIZE = (0.02, 0.012, 0.055)
_OPACITY = 0.3
"""The paths start between the fingers, and a short prefix lies wholly inside or behind the hand."""


def joint_frames(joints: Floats) -> list[tuple[Floats, Floats]]:
    """(7,) rad -> origin (3,) and axes (3, 3) of the base and of each joint, in the base frame."""
    frames: list[tuple[Floats, Floats]] = [(np.zeros(3), np.eye(3))]
    for angle, (a, d, alpha) in zip(joints, DH_PARAMETERS, strict=True):
        origin, axes = frames[-1]
        turn = Rotation.from_euler("XZ", [alpha, angle]).as_matrix()
        frames.append((origin + axes @ (np.array([a, 0, 0]) + d * turn[:, 2]), axes @ turn))
    return frames


def arm_markers(state: Floats) -> list[Marker]:
    """Links, joints, hand and the two fingers at `state`, (8,)."""
    frames = joint_frames(state[:ARM_JOINTS])
    links, joints = [], []
    for joint, start, end, diameter in _LINKS:
        origin, axes = frames[joint]
        ends = origin + np.array([start, end]) @ axes.T
        along = ends[1] - ends[0]
        upright = Rotation.align_vectors([along], [(0, 0, 1)])[0]
        size = (diameter, diameter, float(np.linalg.norm(along)))
        links.append(solid(Marker.CYLINDER, ends.mean(axis=0), size, WHITE, upright))
        joints.append(ends[0])
    wrist, hand = frames[-1][0], frames[-1][1] @ _HAND_TURN
    turn = Rotation.from_matrix(hand)
    palm = solid(Marker.CUBE, wrist + hand @ (0, 0, FLANGE_OFFSET + 0.03), (0.05, 0.19, 0.06), WHITE, turn)
    spread = (GRIPPER_WIDTH * (1 - np.clip(state[ARM_JOINTS], 0, 1)) + _FINGER_SIZE[1]) / 2
    reach = FLANGE_OFFSET + FINGERTIP_OFFSET - 0.018
    fingers = [
        solid(Marker.CUBE, wrist + hand @ (0, side * spread, reach), _FINGER_SIZE, GREY, turn)
        for side in (1, -1)
    ]
    parts = [*links, beads(joints[1:], 0.105, GREY), palm, *fingers]
    for part in parts:
        part.color.a = _OPACITY
    return parts
