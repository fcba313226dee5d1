"""Joint names and limits of the supported arms (franka_description 1.0.1, libfranka's rate limits).

The FR3's are those of system versions before 5.9. Later ones allow more, so these hold on every version.
"""

import numpy as np

from pav_core.arm.robot.description import Robot, SpeedTaper

ARM_JOINTS = 7
GRIPPER_WIDTH = 0.08
"""m, fully open."""
HOME = np.array([0, -1, 0, -3, 0, 2, 1]) * np.pi / 4
_MODELS = ("panda", "fr3")


PANDA = Robot(
    name="panda",
    lower=np.array([-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973]),
    upper=np.array([2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973]),
    velocity=np.array([2.175, 2.175, 2.175, 2.175, 2.61, 2.61, 2.61]),
    acceleration=np.array([15, 7.5, 10, 12.5, 15, 20, 20]),
    jerk=np.array([7500.0, 3750, 5000, 6250, 7500, 10000, 10000]),
    gripper_width=GRIPPER_WIDTH,
    models=_MODELS,
)
FR3 = Robot(
    name="fr3",
    lower=np.array([-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159]),
    upper=np.array([2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159]),
    velocity=np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26]),
    acceleration=np.full(ARM_JOINTS, 10.0),
    jerk=np.full(ARM_JOINTS, 5000.0),
    taper=SpeedTaper(
        ends=(
            np.array([-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196]),
            np.array([2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196]),
        ),
        gain=np.array([12, 5.17, 7, 8, 34, 11, 34]),
        offset=np.array([0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35]),
    ),
    gripper_width=GRIPPER_WIDTH,
    models=_MODELS,
)
ROBOTS = {robot.name: robot for robot in (PANDA, FR3)}
