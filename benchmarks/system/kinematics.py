"""PAV's forward kinematics beside MuJoCo's, on a URDF that you supply, at 1,000 poses within the limits."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from mujoco_urdf import reference_poses
from scipy.spatial.transform import Rotation

from pav_core.arm.robot.description import load_robot
from pav_core.arm.robot.robot_file import load_robot_file

TARGET = 1e-4
"""m."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robot", help="a shipped robot, or a robot file")
    parser.add_argument("urdf", type=Path, help="the maker's URDF, with its xacro macros expanded")
    options = parser.parse_args()
    robots = {"that URDF": load_robot(options.robot, options.urdf)}
    if load_robot_file(options.robot).urdf:
        robots["the robot file's own URDF"] = load_robot(options.robot)
    worst = 0.0
    for source, robot in robots.items():
        ends = np.maximum(robot.lower, -7), np.minimum(robot.upper, 7)
        joints = np.random.default_rng(0).uniform(*ends, (1000, robot.joints))
        expected = reference_poses(options.urdf, robot, joints)
        distance = np.linalg.norm(robot.chain.position(joints) - expected[:, :3, 3], axis=1).max()
        turns = robot.chain.pose(joints)[:, :3, :3] @ expected[:, :3, :3].swapaxes(1, 2)
        angle = Rotation.from_matrix(turns).magnitude().max()
        print(f"{robot.name}, from {source}: at worst {1000 * distance:.1e} mm and {angle:.1e} rad apart")
        worst = max(worst, distance)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
