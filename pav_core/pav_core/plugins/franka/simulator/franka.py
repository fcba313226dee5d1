"""A Franka arm at a table, in MuJoCo."""

from copy import copy

import mujoco
import numpy as np

from pav_core.arm.motion.spline import Trajectory
from pav_core.arm.robot.description import Robot
from pav_core.arm.robot.franka import ARM_JOINTS, HOME, PANDA
from pav_core.plugins.franka.simulator.arm import (
    DAMPING_TIME,
    DRIVER_DAMPING,
    DRIVER_STIFFNESS,
    arm_body,
    arm_drives,
)
from pav_core.plugins.franka.simulator.cameras import FIXED_CAMERAS, WRIST_CAMERA, Renderer, miscalibrate
from pav_core.plugins.franka.simulator.disturbances import draw_disturbance
from pav_core.plugins.franka.simulator.scenes import SCENES, Verdict
from pav_core.records.arrays import Floats, Image
from pav_core.records.observation import CAMERAS, IMAGE_SIZE
from pav_core.records.tasks import find_task

GRIPPER_SPEED = 0.1
"""m/s."""
COLLISION_TORQUE = 20.0
"""N m of external torque on a joint, at which a Franka's collision reflex would stop it."""
_TIMESTEP = 1 / 240
_SERVO_UPDATES = 4
"""A tick."""
_ARM, _FINGERS = slice(ARM_JOINTS), slice(ARM_JOINTS, ARM_JOINTS + 2)


def _world(robot: Robot, objects: str) -> str:
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{_TIMESTEP}" integrator="implicitfast" cone="elliptic" impratio="10"/>
      <statistic extent="1"/>
      <visual>
        <quality shadowsize="0" numslices="10" numstacks="4" numquads="1"/>
        <rgba fog=".8 .83 .87 1"/>
        <headlight ambient=".55 .55 .55" diffuse=".25 .25 .25" specular="0 0 0"/>
      </visual>
      <default>
        <geom type="box" solref="0.01 1" solimp="0.95 0.99 0.001"/>
        <default class="link">
          <geom type="capsule" contype="0" conaffinity="0" rgba=".95 .95 .95 1"/>
        </default>
        <default class="hand"><geom contype="3" conaffinity="0" condim="4" rgba=".9 .9 .9 1"/></default>
      </default>
      <worldbody>
        <light directional="true" dir="-0.3 0.2 -1" diffuse=".35 .35 .35"
               specular="0 0 0" castshadow="false"/>
        <geom type="plane" size="1.1 0.9 2" pos="0.3 0 0" rgba=".5 .5 .52 1"/>
        {FIXED_CAMERAS}{arm_body(robot, WRIST_CAMERA)}{objects}
      </worldbody>
      {arm_drives()}
    </mujoco>"""


class FrankaEnv:
    """Use it from one thread: its rendering context belongs to the thread that made it."""

    def __init__(self, task: str, robot: Robot = PANDA) -> None:
        self._task = find_task(task).name
        scene = SCENES[self._task]
        self.robot = robot
        self._stroke = 2 * robot.hand.open
        self._nominal = mujoco.MjModel.from_xml_string(_world(robot, scene.bodies))
        self._model = copy(self._nominal)
        self._data = mujoco.MjData(self._model)
        self.scene = scene(self._model, self._data)
        self._renderers: dict[tuple[int, int] | None, Renderer] = {}
        self._damping_time: float | Floats = DAMPING_TIME
        self.reset(0)

    def use_driver_gains(self) -> None:
        """Replace the stiff servos by the torque law of the real drivers, which lets the arm swing."""
        stiffness, damping = np.array([DRIVER_STIFFNESS, DRIVER_DAMPING], dtype=float)
        self._model.actuator_gainprm[_ARM, 0] = stiffness
        self._model.actuator_biasprm[_ARM, 1:3] = -np.column_stack([stiffness, damping])
        self._damping_time = damping / stiffness

    def reset(self, seed: int) -> None:
        """The scene of `seed`, with the arm at home and the gripper open."""
        rng = np.random.default_rng(seed)
        mujoco.mj_resetData(self._model, self._data)
        self.scene.arrange(rng)
        miscalibrate(self._model, self._nominal, rng)
        self.disturbance = draw_disturbance(self._task, self._data, rng)
        self._data.qpos[_FINGERS] = self._data.ctrl[_FINGERS] = self._stroke / 2
        self._wanted_width, self._gripper_speed = self._stroke, GRIPPER_SPEED
        self._unspent_seconds = 0.0
        self._verdict: Verdict | None = None
        self.displace(HOME)

    def joints(self) -> Floats:
        """(7,) rad."""
        return np.array(self._data.qpos[_ARM])

    def joint_velocities(self) -> Floats:
        """(7,) rad/s."""
        return np.array(self._data.qvel[_ARM])

    def gripper_width(self) -> float:
        return min(max(float(self._data.qpos[_FINGERS].sum()), 0.0), self._stroke)

    def state(self) -> Floats:
        return np.append(self._data.qpos[_ARM], 1 - self.gripper_width() / self._stroke)

    def displace(self, joints: Floats) -> None:
        """Put the arm at rest at `joints`, (7,) rad, as a hand that guides it would."""
        self._data.qpos[_ARM] = self._data.ctrl[_ARM] = joints
        self._data.qvel[_ARM] = 0
        mujoco.mj_forward(self._model, self._data)

    def move_gripper(self, width: float, speed: float = GRIPPER_SPEED) -> None:
        """Have the fingers head for `width` (m) at `speed` (m/s). An object in their way is squeezed."""
        if width != self._wanted_width:
            self._data.ctrl[_FINGERS] = self.gripper_width() / 2
        self._wanted_width, self._gripper_speed = width, speed

    def drive(self, position: Floats, velocity: Floats, seconds: float) -> None:
        """Advance the physics while the arm's servos track one reference, (7,) in rad and rad/s."""
        steps = round((self._unspent_seconds + seconds) / _TIMESTEP)
        self._unspent_seconds += seconds - steps * _TIMESTEP
        if steps < 1:
            return
        controls = self._data.ctrl
        controls[_ARM] = position + self._damping_time * velocity
        reach = self._gripper_speed * steps * _TIMESTEP / 2
        controls[_FINGERS] += min(max(self._wanted_width / 2 - controls[ARM_JOINTS], -reach), reach)
        if self.disturbance:
            self.disturbance.advance(steps * _TIMESTEP)
        mujoco.mj_step(self._model, self._data, steps)
        if self._verdict is None and np.abs(self._data.qfrc_constraint[_ARM]).max() > COLLISION_TORQUE:
            self._verdict = "failure", "the hand collided"

    def follow(self, trajectory: Trajectory, gripper: float) -> None:
        self.move_gripper(self._stroke * (1 - gripper))
        period, position, velocity = trajectory.period, trajectory.positions[0], trajectory.velocities[0]
        acceleration = trajectory.accelerations[0]
        jerk = (trajectory.accelerations[1] - acceleration) / period
        t = (np.arange(_SERVO_UPDATES)[:, None] + 0.5) * period / _SERVO_UPDATES
        positions = position + t * (velocity + t * (acceleration / 2 + t * jerk / 6))
        velocities = velocity + t * (acceleration + t * jerk / 2)
        for reference in zip(positions, velocities, strict=True):
            self.drive(*reference, seconds=period / _SERVO_UPDATES)

    def verdict(self) -> Verdict | None:
        """The first verdict stands until the next reset."""
        self._verdict = self._verdict or self.scene.verdict(self.gripper_width())
        return self._verdict

    def render(self) -> dict[str, Image]:
        if None not in self._renderers:
            self._renderers[None] = Renderer(self._model, CAMERAS, IMAGE_SIZE, IMAGE_SIZE)
        return self._renderers[None].render(self._data)

    def render_overview(self, width: int, height: int) -> Image:
        """A picture for people; no policy sees it."""
        if (width, height) not in self._renderers:
            self._renderers[width, height] = Renderer(self._model, ["overview"], width, height, samples=4)
        return self._renderers[width, height].render(self._data)["overview"]

    def close(self) -> None:
        while self._renderers:
            self._renderers.popitem()[1].close()
