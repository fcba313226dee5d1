"""The geometry that the Panda and the FR3 share."""

import numpy as np

from pav_core.arm.robot.franka import PANDA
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

TO_FLANGE, TO_FINGERTIPS = PANDA.chain_to("flange"), PANDA.chain


def fingertip_position(joints: Floats) -> Floats:
    """(..., 7) rad -> (..., 3) m in the base frame."""
    return PANDA.chain.position(joints)
