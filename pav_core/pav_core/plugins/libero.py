"""LIBERO, by the protocol of openpi's LIBERO example, on which the pi0 and pi0.5 checkpoints rely.

Pictures are rendered at 256, turned, and resized to 224 by averaging areas, where openpi's resize is
bilinear. Furniture is placed from seed 7 plus the state's index, not from one stream, so that results do not
depend on the workers. This has run on robosuite 1.4.0 and MuJoCo 3.3.7.
"""

import io
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from pav_core.evaluation.envs.base import BrokenEnvironment, NativeEnvironment
from pav_core.evaluation.envs.benchmarks import Benchmark
from pav_core.records.arrays import Floats, Image
from pav_core.records.errors import PavError

STEP_LIMITS = {"libero_spatial": 220, "libero_object": 280, "libero_goal": 300, "libero_10": 520}
TASKS_PER_SUITE = 10
INITIAL_STATES = 50
"""Stored for each task. A seed takes the one at its remainder."""
SETTLING_STEPS = 10
"""The objects start above the table."""

MAX_PLACEMENTS = 100
"""Tries at placing a scene's objects so that none overlap."""

_CAMERAS = {"front": "agentview", "wrist": "robot0_eye_in_hand"}
_RESOLUTION = 256
_FIRST_PLACEMENT_SEED = 7
_REST_AND_OPEN = np.array([0.0] * 6 + [-1.0])


class LiberoEnv(NativeEnvironment):
    """Actions: the end effector's change of position (3) and orientation (3), then the gripper, all in ±1."""

    robot_name = "libero"
    action_size = 7
    control_rate = 20.0

    def __init__(self, suite: str, index: int) -> None:
        self.max_steps = STEP_LIMITS[suite]
        # LIBERO's first import asks whether to keep its data elsewhere, and it prints as it loads.
        with patch("sys.stdin", io.StringIO("n\n")), redirect_stdout(sys.stderr):
            try:
                from libero.libero import benchmark, get_libero_path
                from libero.libero.envs import OffScreenRenderEnv
            except ImportError as error:
                raise PavError(
                    f"Cannot import LIBERO: {error}", "Install pav_core with its `libero` extra"
                ) from None
            task = benchmark.get_benchmark(suite)().get_task(index)
            self._instruction: str = task.language
            try:
                self._initial_states = _load_array(
                    Path(get_libero_path("init_states"), task.problem_folder, task.init_states_file)
                )
                self._env = OffScreenRenderEnv(
                    bddl_file_name=str(
                        Path(get_libero_path("bddl_files"), task.problem_folder, task.bddl_file)
                    ),
                    use_camera_obs=False,  # It would render at every step, not only when PAV looks.
                )
            except (OSError, ValueError, RuntimeError, ImportError) as error:
                raise PavError(
                    f"LIBERO cannot build {suite}/{index}: {error!s:.300}",
                    "Check that its assets are downloaded, and that MuJoCo can render (MUJOCO_GL=egl)",
                ) from None

    def instruction(self, seed: int) -> str:
        return self._instruction

    def reset(self, seed: int) -> None:
        index = seed % INITIAL_STATES
        # Furniture is placed at random and is no part of a stored state.
        self._env.seed(_FIRST_PLACEMENT_SEED + index)
        self._rebuild_scene()
        self._env.set_init_state(self._initial_states[index])
        for _ in range(SETTLING_STEPS):
            self.act(_REST_AND_OPEN)

    def _rebuild_scene(self) -> None:
        """LIBERO's own `reset` tries again after any exception at all, Ctrl-C included."""
        from robosuite.utils.errors import RandomizationError

        for _ in range(MAX_PLACEMENTS):
            # Each reset adds the samplers of drawers and knobs once more. Their draws would shift the
            # furniture's, which would then depend on how many episodes this worker has run.
            self._env.env.object_property_initializers.clear()
            with suppress(RandomizationError):
                self._env.env.reset()
                return
        raise BrokenEnvironment(
            f"LIBERO could not place the objects for {self._instruction!r} in {MAX_PLACEMENTS} tries",
            "Download its assets and task files again",
        )

    def state(self) -> Floats:
        """(8,): the end effector's position in m and axis-angle in rad, then both fingers in m."""
        seen = self._observation
        return np.concatenate(
            [seen["robot0_eef_pos"], axis_angle(seen["robot0_eef_quat"]), seen["robot0_gripper_qpos"]]
        )

    def render(self) -> dict[str, Image]:
        from pav_core.records.images import resize_with_pad

        pictures = {
            name: self._env.sim.render(camera_name=camera, width=_RESOLUTION, height=_RESOLUTION)
            for name, camera in _CAMERAS.items()
        }
        # The policies were trained on pictures turned by half a turn.
        return {name: resize_with_pad(picture[::-1, ::-1]) for name, picture in pictures.items()}

    def act(self, action: Floats) -> None:
        self._observation, _, self._done, _ = self._env.step(action.tolist())

    def succeeded(self) -> bool:
        return bool(self._done)

    def close(self) -> None:
        self._env.close()


def axis_angle(quaternion: Floats) -> Floats:
    """From x, y, z, w, with the angle in [0, 2 pi] as in the training data.

    A hand that points down is turned by about pi, where the usual range [0, pi] would flip the axis.
    """
    axis, length = quaternion[:3], float(np.linalg.norm(quaternion[:3]))
    return axis / length * 2 * float(np.arctan2(length, quaternion[3])) if length else np.zeros(3)


def _load_array(path: Path) -> Any:
    """LIBERO's own loader would run whatever the file holds; this one admits an array of floats alone."""
    import torch

    rebuild = np.empty(0).__reduce__()[0]
    allowed = [(rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype, type(np.dtype(float))]
    with torch.serialization.safe_globals(allowed):  # type: ignore[arg-type]
        return torch.load(path, weights_only=True)


BENCHMARK = Benchmark(
    suites=tuple(STEP_LIMITS),
    tasks=lambda: [str(index) for index in range(TASKS_PER_SUITE)],
    open_env=lambda suite, task: LiberoEnv(suite, int(task)),
    profile="libero",
    initial_states=INITIAL_STATES,
)
