"""The two shipped Frankas, for the simulator and its built-in policies."""

from pav_core.arm.robot.description import load_robot

PANDA, FR3 = load_robot("panda"), load_robot("fr3")
ROBOTS = {robot.name: robot for robot in (PANDA, FR3)}
ARM_JOINTS = PANDA.joints
HOME = PANDA.home
GRIPPER_WIDTH = 2 * PANDA.hand.open
"""m, fully open."""
