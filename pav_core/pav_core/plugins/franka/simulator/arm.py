"""The Panda and its hand as MJCF, from Franka's published kinematics and primitive shapes."""

from itertools import pairwise

import numpy as np

from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.kinematics import DH_PARAMETERS, FINGERTIP_OFFSET, FLANGE_OFFSET

STIFFNESS = (1500, 1500, 1500, 1500, 600, 400, 200)
"""N m / rad."""
DAMPING_TIME = 0.06
"""s: each servo's damping over its stiffness."""
DRIVER_STIFFNESS = (600, 600, 600, 600, 250, 150, 50)
DRIVER_DAMPING = (30, 30, 30, 30, 10, 10, 5)
"""N m / rad and N m s / rad: the trajectory controller's gains in the configuration of all three drivers."""
_TORQUE_LIMITS = (87, 87, 87, 87, 12, 12, 12)
_GRIP_FORCE = 30

# Each link is a chain of capsules through these points of its own frame: mass (kg), radius (m), points (m).
_LINKS = (
    (4.97, 0.06, ("0 0 -0.19", "0 0 0")),
    (0.65, 0.06, ("0 0 0", "0 -0.19 0")),
    (3.23, 0.055, ("0 0 -0.13", "0 0 -0.07", "0.0825 0 0")),
    (3.59, 0.055, ("0 0 0", "-0.0825 0.1 0")),
    (1.23, 0.045, ("0 0 -0.27", "0 0 0")),
    (1.67, 0.045, ("0 0 0", "0.088 0 0")),
    (0.74, 0.04, ("0 0 0", "0 0 0.07")),
)


def arm_body(robot: Robot, on_hand: str) -> str:
    """The arm, standing at the origin. `on_hand` is MJCF to mount in the hand's frame."""
    body = _hand(on_hand, 2 * robot.hand.open)
    for index in reversed(range(len(_LINKS))):
        a, d, alpha = DH_PARAMETERS[index]
        mass, radius, points = _LINKS[index]
        shapes = "".join(
            f'<geom class="link" size="{radius}" fromto="{start} {end}" mass="{mass / (len(points) - 1)}"/>'
            for start, end in pairwise(points)
        )
        body = f"""
        <body pos="{a} {-np.sin(alpha) * d} {np.cos(alpha) * d}" euler="{alpha} 0 0" gravcomp="1">
          <joint name="joint{index}" range="{robot.lower[index]} {robot.upper[index]}" armature="0.1"/>
          {shapes}{body}
        </body>"""
    return f'<geom class="link" type="cylinder" size="0.09 0.06" pos="0 0 0.06" rgba=".3 .3 .32 1"/>{body}'


def arm_drives() -> str:
    """Seven joint servos, then one for each finger. The fingers are geared together."""
    joints = "".join(
        f'<position joint="joint{index}" kp="{kp}" kv="{kp * DAMPING_TIME}" forcerange="{-limit} {limit}"/>'
        for index, (kp, limit) in enumerate(zip(STIFFNESS, _TORQUE_LIMITS, strict=True))
    )
    fingers = "".join(
        f'<position joint="{side}" kp="5000" kv="40" forcerange="{-_GRIP_FORCE} {_GRIP_FORCE}"/>'
        for side in ("left", "right")
    )
    return f"""
    <actuator>{joints}{fingers}</actuator>
    <equality><joint joint1="left" joint2="right" solref="0.01 1"/></equality>"""


def _hand(on_hand: str, stroke: float) -> str:
    fingers = "".join(
        f"""
        <body euler="0 0 {turn}" gravcomp="1">
          <joint name="{side}" type="slide" axis="0 1 0" range="0 {stroke / 2}" armature="0.5"/>
          <geom class="hand" size="0.009 0.005 0.027" pos="0 0.005 0.0854" mass="0.015" rgba=".15 .15 .17 1"/>
        </body>"""
        for side, turn in (("left", 0), ("right", np.pi))
    )
    return f"""
    <body pos="0 0 {FLANGE_OFFSET}" euler="0 0 {-np.pi / 4}" gravcomp="1">
      <geom class="hand" size="0.025 0.1 0.03" pos="0 0 0.033" mass="0.7"/>
      <site name="fingertip" pos="0 0 {FINGERTIP_OFFSET}" group="5"/>
      {on_hand}{fingers}
    </body>"""
