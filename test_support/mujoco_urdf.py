"""Forward kinematics from MuJoCo's own URDF reader, as a reference that shares no code with PAV's."""

from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from pav_core.arm.robot.description import Robot


def reference_poses(urdf: Path, robot: Robot, joints: np.ndarray) -> np.ndarray:
    """(n, J) rad -> (n, 4, 4): the fingertips in the base frame."""
    root = ElementTree.parse(urdf).getroot()
    for link in root.findall("link"):  # Meshes and masses do not matter here.
        link[:] = []
    options = '<mujoco><compiler fusestatic="false" boundmass="1" boundinertia="1"/></mujoco>'
    root.append(ElementTree.fromstring(options))
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root, encoding="unicode"))
    data, poses = mujoco.MjData(model), []

    def frame(link: str) -> np.ndarray:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = data.body(link).xmat.reshape(3, 3), data.body(link).xpos
        return pose

    offset = np.eye(4)
    offset[:3, 3] = robot.file.fingertip_offset
    for angles in joints:
        for name, angle in zip(robot.joint_names, angles, strict=True):
            data.joint(name).qpos = angle
        mujoco.mj_kinematics(model, data)
        poses.append(np.linalg.inv(frame(robot.base)) @ frame(robot.file.fingertips) @ offset)
    return np.array(poses)
