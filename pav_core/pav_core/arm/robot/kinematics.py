"""The geometry that the Panda and the FR3 share."""

import numpy as np

from pav_core.arm.robot.chain import Chain
from pav_core.records.arrays import Floats

# Franka's published modified Denavit-Hartenberg parameters: a (m), d (m), alpha (rad) of each joint.
DH_PARAMETERS = (
    (0.0, 0.333, 0.0),
    (0.0, 0.0, -np.pi / 2),
    (0.0, 0.316, np.pi / 2),
    (0.0825, 0.0, np.pi / 2),
    (-0.0825, 0.384, -np.pi / 2),
    (0.0, 0.0, np.pi / 2),
    (0.088, 0.0, np.pi / 2),
)
FLANGE_OFFSET = 0.107
FINGERTIP_OFFSET = 0.1034
"""m from the flange to the point between the Franka Hand's fingertips."""

# The range that both arms have.
_COMMON_RANGE = (
    np.array([-2.7437, -1.7628, -2.8973, -3.0421, -2.8065, 0.5445, -2.8973]),
    np.array([2.7437, 1.7628, 2.8973, -0.1518, 2.8065, 3.7525, 2.8973]),
)
TO_FLANGE = Chain(DH_PARAMETERS, FLANGE_OFFSET, 0.0, _COMMON_RANGE)
"""The frame `link8` of franka_description."""
TO_FINGERTIPS = Chain(DH_PARAMETERS, FLANGE_OFFSET + FINGERTIP_OFFSET, -np.pi / 4, _COMMON_RANGE)
"""The frame `hand_tcp`, and libfranka's O_T_EE with the Franka Hand."""


def fingertip_position(joints: Floats) -> Floats:
    """(..., 7) rad -> (..., 3) m in the base frame."""
    return TO_FINGERTIPS.position(joints)
