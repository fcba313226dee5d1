"""Forward kinematics of the Panda and FR3, which share their geometry."""

import numpy as np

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


def fingertip_position(joints: Floats) -> Floats:
    """(..., 7) rad -> (..., 3) m in the base frame."""
    x, y, z = 0.0, 0.0, FLANGE_OFFSET + FINGERTIP_OFFSET
    cosines, sines = np.cos(joints), np.sin(joints)
    for index, (a, d, alpha) in reversed(list(enumerate(DH_PARAMETERS))):
        cos, sin = cosines[..., index], sines[..., index]
        x, y, z = cos * x - sin * y + a, sin * x + cos * y, z + d  # type: ignore[assignment]
        y, z = np.cos(alpha) * y - np.sin(alpha) * z, np.sin(alpha) * y + np.cos(alpha) * z
    return np.stack([x, y, z], axis=-1)
