"""The simulator's cameras: where they stand, how far off their calibration is, and headless rendering."""

import atexit
import os
from collections.abc import Sequence

import mujoco
import numpy as np

from pav_core.records.arrays import Image
from pav_core.records.errors import PavError

FIXED_CAMERAS = """
<camera name="front" pos="1.15 0 0.5" xyaxes="0 1 0 -0.55 0 0.835" fovy="46"/>
<camera name="side" pos="0.5 -0.8 0.42" xyaxes="1 0 0 0 0.37 0.93" fovy="42"/>
<camera name="overview" pos="1.3 -0.85 0.75" xyaxes="0.67 0.74 0 -0.25 0.23 0.94" fovy="44"/>"""
WRIST_CAMERA = '<camera name="wrist" pos="0.065 0 0.03" xyaxes="0 1 0 0.975 0 0.22" fovy="80"/>'

# Standard deviation of each camera's pose about its nominal one, drawn for every episode: m and degrees.
CALIBRATION_ERROR = {"front": (0.01, 1.0), "wrist": (0.001, 1.0), "side": (0.01, 1.0)}


def miscalibrate(model: mujoco.MjModel, nominal: mujoco.MjModel, rng: np.random.Generator) -> None:
    for name, (shift, turn) in CALIBRATION_ERROR.items():
        camera = model.camera(name)
        camera.pos = nominal.camera(name).pos + rng.normal(0, shift, 3)
        camera.quat = nominal.camera(name).quat
        mujoco.mju_quatIntegrate(camera.quat, rng.normal(0, np.radians(turn), 3), 1)


class Renderer:
    """Draws several cameras as viewports of one buffer, so that one read fetches them all."""

    def __init__(
        self, model: mujoco.MjModel, cameras: Sequence[str], width: int, height: int, *, samples: int = 0
    ) -> None:
        os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads cost more than they gain at this size.
        try:
            from mujoco.egl import GLContext

            self._gl = GLContext(width, height)
            self._gl.make_current()
        except (ImportError, AttributeError, RuntimeError) as error:
            raise PavError(
                f"The simulator cannot render through EGL ({error})",
                "Run `sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri`",
            ) from None
        self._model = model
        self._views = {
            name: mujoco.MjrRect(0, index * height, width, height) for index, name in enumerate(cameras)
        }
        self._buffer = mujoco.MjrRect(0, 0, width, height * len(cameras))
        model.vis.global_.offwidth, model.vis.global_.offheight = self._buffer.width, self._buffer.height
        model.vis.quality.offsamples = samples
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + model.nsite)
        self._options = mujoco.MjvOption()
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        atexit.register(self.close)  # Otherwise the context would be freed after EGL itself.

    def render(self, data: mujoco.MjData) -> dict[str, Image]:
        self._gl.make_current()
        for name, view in self._views.items():
            self._camera.fixedcamid = self._model.camera(name).id
            mujoco.mjv_updateScene(
                self._model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
            )
            mujoco.mjr_render(view, self._scene, self._context)
        pixels = np.empty((self._buffer.height, self._buffer.width, 3), dtype=np.uint8)
        mujoco.mjr_readPixels(pixels, None, self._buffer, self._context)
        views = np.split(pixels, len(self._views))
        return {name: view[::-1].copy() for name, view in zip(self._views, views, strict=True)}

    def close(self) -> None:
        atexit.unregister(self.close)
        self._gl.make_current()
        self._context.free()
        self._gl.free()
