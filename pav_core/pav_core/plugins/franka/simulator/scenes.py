"""What stands on the table in each task, and when the task is done. Lengths are in m."""

from abc import ABC, abstractmethod

import mujoco
import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.episode import Outcome

Verdict = tuple[Outcome, str]

CUBE_SIZE = 0.04
TRAY_HALF_WIDTH = 0.06
STACK_TOLERANCE = 0.006
"""How far the centre of the top cube may lie from that of the lower one."""
BUTTON_HEIGHT = 0.04
BUTTON_TRAVEL = 0.003
GUARD_HALF_WIDTH = 0.0141
"""Of the opening in the button's guard. The closed fingertips are 18 by 20 mm."""
POST_X = 0.52
"""The post stands this far in front of the arm's base."""
AREA = ((0.40, -0.22), (0.64, 0.22))
_BESIDE_POST = ((0.42, 0.18), (0.62, 0.22))
_RELEASED_WIDTH = 0.06
_RESTING_SPEED = 0.02


class Scene(ABC):
    bodies: str
    """MJCF."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model = model
        self._data = data

    @abstractmethod
    def arrange(self, rng: np.random.Generator) -> None:
        """Draw an initial state."""

    @abstractmethod
    def landmarks(self) -> Floats:
        """(2, 3): where the object is, and where it belongs. Only the demonstrator may know this."""

    @abstractmethod
    def verdict(self, gripper_width: float) -> Verdict | None: ...

    def _position(self, body: str) -> Floats:
        return np.array(self._data.body(body).xpos)

    def _put_cube(self, name: str, spot: Floats, rng: np.random.Generator) -> None:
        yaw = rng.uniform(-0.25, 0.25)
        self._data.joint(name).qpos = [*spot, CUBE_SIZE / 2, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]

    def _cube_is_put_down(self, gripper_width: float) -> bool:
        if gripper_width < _RELEASED_WIDTH:
            return False
        return bool(np.linalg.norm(self._data.joint("cube").qvel[:3]) < _RESTING_SPEED)


def _two_spots(rng: np.random.Generator, apart: float) -> Floats:
    """(2, 2): two points of the work area."""
    while True:
        spots = rng.uniform(*AREA, size=(2, 2))
        if np.linalg.norm(spots[0] - spots[1]) >= apart:
            return spots


def _cube(name: str, colour: str) -> str:
    half = CUBE_SIZE / 2
    shape = f'<geom size="{half} {half} {half}" mass="0.05" rgba="{colour} 1"/>'
    return f'<body name="{name}"><freejoint name="{name}"/>{shape}</body>'


def _walls(half_width: float, thickness: float, height: float, colour: str) -> str:
    """Four walls round a square opening."""
    centre, length = half_width + thickness / 2, half_width + thickness
    return "".join(
        f'<geom size="{size} {height / 2}" pos="{position} {height / 2}" rgba="{colour} 1"/>'
        for side in (-centre, centre)
        for size, position in (
            (f"{thickness / 2} {length}", f"{side} 0"),
            (f"{length} {thickness / 2}", f"0 {side}"),
        )
    )


_ORANGE_CUBE = _cube("cube", "1 .45 .05")


class PlaceCube(Scene):
    bodies = f"""{_ORANGE_CUBE}
    <body name="tray" mocap="true">
      <geom size="{TRAY_HALF_WIDTH} {TRAY_HALF_WIDTH} 0.002" rgba=".2 .4 .85 1"/>
      {_walls(TRAY_HALF_WIDTH, 0.006, 0.015, ".12 .28 .7")}
    </body>"""

    def arrange(self, rng: np.random.Generator) -> None:
        cube, tray = _two_spots(rng, apart=0.17)
        self._put_cube("cube", cube, rng)
        self._data.mocap_pos[0, :2] = tray

    def landmarks(self) -> Floats:
        return np.stack(
            [self._position("cube"), self._position("tray") + np.array([0, 0, CUBE_SIZE / 2 + 0.008])]
        )

    def verdict(self, gripper_width: float) -> Verdict | None:
        if not self._cube_is_put_down(gripper_width):
            return None
        offset = self._position("cube") - self._position("tray")
        inside = np.abs(offset[:2]).max() < TRAY_HALF_WIDTH and offset[2] < CUBE_SIZE / 2 + 0.005
        return ("success", "the cube lies in the tray") if inside else None


class StackCubes(Scene):
    bodies = _ORANGE_CUBE + _cube("base", ".1 .7 .25")
    tolerance = STACK_TOLERANCE

    def arrange(self, rng: np.random.Generator) -> None:
        for name, spot in zip(("cube", "base"), _two_spots(rng, apart=0.13), strict=True):
            self._put_cube(name, spot, rng)

    def landmarks(self) -> Floats:
        return np.stack([self._position("cube"), self._position("base") + np.array([0, 0, CUBE_SIZE])])

    def verdict(self, gripper_width: float) -> Verdict | None:
        if not self._cube_is_put_down(gripper_width):
            return None
        cube, goal = self.landmarks()
        offset = float(np.linalg.norm((cube - goal)[:2]))
        if abs(cube[2] - goal[2]) > 0.003 or offset > CUBE_SIZE:
            return None
        outcome: Outcome = "success" if offset <= self.tolerance else "failure"
        return outcome, f"the cube stands {1000 * offset:.1f} mm off centre"


class StackPastPost(StackCubes):
    """The cubes lie on either side of a post, and the hand can pass in front of it or behind it."""

    bodies = f"""{StackCubes.bodies}
    <geom type="cylinder" size="0.02 0.09" pos="{POST_X} 0 0.09" rgba=".8 .8 .8 1"/>"""
    tolerance = 0.008

    def arrange(self, rng: np.random.Generator) -> None:
        for name, side in zip(("cube", "base"), rng.permutation([-1, 1]), strict=True):
            self._put_cube(name, rng.uniform(*_BESIDE_POST) * [1, side], rng)


class PressButton(Scene):
    bodies = f"""
    <body name="guard" mocap="true">
      {_walls(GUARD_HALF_WIDTH, 0.018, BUTTON_HEIGHT + 0.004, ".95 .8 .1")}
      <body name="button" pos="0 0 {BUTTON_HEIGHT}" gravcomp="1">
        <joint name="button" type="slide" axis="0 0 -1" range="0 0.02" stiffness="600" damping="5"
               armature="0.1"/>
        <geom size="0.013 0.013 0.01" pos="0 0 -0.01" mass="0.02" rgba=".9 .05 .05 1" contype="0"
              conaffinity="2"/>
      </body>
    </body>"""

    def arrange(self, rng: np.random.Generator) -> None:
        self._data.mocap_pos[0, :2] = rng.uniform(*AREA)

    def landmarks(self) -> Floats:
        return np.tile(self._position("guard") + np.array([0, 0, BUTTON_HEIGHT]), (2, 1))

    def verdict(self, gripper_width: float) -> Verdict | None:
        pressed = self._data.joint("button").qpos[0] >= BUTTON_TRAVEL
        return ("success", "the button is pressed") if pressed else None


SCENES: dict[str, type[Scene]] = {
    "place_cube": PlaceCube,
    "stack_cubes": StackCubes,
    "press_button": PressButton,
    "place_cube_disturbed": PlaceCube,
    "stack_cubes_disturbed": StackCubes,
    "press_button_disturbed": PressButton,
    "teleop_stack": StackPastPost,
    "teleop_press": PressButton,
}
