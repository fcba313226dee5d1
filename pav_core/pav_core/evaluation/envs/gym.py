"""Any Gymnasium environment as a task: `gym:ID`."""

import logging
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pav_core.evaluation.envs.base import BrokenEnvironment, NativeEnvironment
from pav_core.records.arrays import Floats, Image
from pav_core.records.episode import CONTROL_RATE, Outcome
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.records.limits import MAX_ACTION_DIM
from pav_core.records.observation import Observation
from pav_core.records.observation_reader import ObservationReader, text_in
from pav_core.records.plugins import import_from, tell_exception
from pav_core.records.user_values import read_success
from pav_core.rollouts.layout import MAX_EPISODE_STEPS

PREFIX = "gym:"
_SUCCESS_KEYS = ("is_success", "success")
_RENDERING_NOISE = 2
"""Levels of 255 by which a GPU may draw the same scene differently."""
_log = logging.getLogger(__name__)


class GymEnv(NativeEnvironment):
    """An episode succeeds at the first step whose `info` says so, and fails if it ends before that.

    An `ObservationReader` finds the state and the cameras in its observations.
    """

    robot_name = "gym"
    is_large = False

    def __init__(self, task: str, arguments: Mapping[str, Any] | None = None) -> None:
        """`arguments` go to `gymnasium.make`."""
        self._task = task
        self._env = _make(task, arguments or {})
        space = self._env.action_space
        is_continuous = space.shape and space.dtype is not None and np.issubdtype(space.dtype, np.floating)
        if not is_continuous or np.prod(space.shape) > MAX_ACTION_DIM:
            raise PavError(
                f"The actions of {task} are {space!s:.200}",
                f"Wrap it so that an action is a Box of 1 to {MAX_ACTION_DIM} floats",
            )
        self._action_shape, self._action_type = space.shape, space.dtype
        self.action_size = int(np.prod(space.shape))
        self.control_rate = float(self._env.metadata.get("render_fps") or CONTROL_RATE)
        self.max_steps = self._env.spec.max_episode_steps or MAX_EPISODE_STEPS
        self._reader = ObservationReader()
        self._succeeded: bool | None = None
        """None until a step of this episode has reported on it."""
        self._fresh_seed: int | None = None
        self._start(0)
        self._reader.announce(f"On {task}, PAV")
        self._has_text = bool(text_in(self._raw))
        self._warn_if_the_seed_is_ignored()

    def instruction(self, seed: int) -> str:
        if not self._has_text:
            return ""
        self.reset(seed)
        return text_in(self._raw)

    def reset(self, seed: int) -> None:
        if seed != self._fresh_seed:
            self._start(seed)

    def state(self) -> Floats:
        return self._state

    def render(self) -> dict[str, Image]:
        return self._read(self._raw, pictures=True)[1] if self._reader.cameras else {}

    def observe(self, instruction: str) -> Observation:
        self._fresh_seed = None  # The policy may write into the observation.
        return Observation(self.render(), self._state, instruction, self._raw)

    def act(self, action: Floats) -> None:
        self._fresh_seed = None
        try:
            raw, _, terminated, truncated, info = self._env.step(
                action.astype(self._action_type).reshape(self._action_shape)
            )
            self._has_ended = bool(terminated or truncated)
            flags = {key: info[key] for key in _SUCCESS_KEYS if key in info}
        except Exception as error:
            raise self._fault("step", error) from error
        for key, flag in flags.items():
            self._succeeded = self._read_flag(key, flag) or bool(self._succeeded)
        self._see(raw)
        self._steps += 1
        if self._succeeded is None and (self._has_ended or self._steps >= self.max_steps):
            raise BrokenEnvironment(
                f"{self._task} reported no success or failure in a whole episode; "
                f"its last info holds {', '.join(map(str, info)) or 'nothing':.200}",
                'Have `step` set info["is_success"] or info["success"], in a wrapper if need be',
            )

    def succeeded(self) -> bool:
        return bool(self._succeeded)

    def verdict(self) -> tuple[Outcome, str] | None:
        if self._succeeded:
            return "success", "the environment reports success"
        if self._has_ended and self._steps < self.max_steps:
            return "failure", "the environment ended the episode"
        return None

    def close(self) -> None:
        self._env.close()

    def _start(self, seed: int) -> None:
        try:
            raw, _ = self._env.reset(seed=seed)
        except Exception as error:
            raise self._fault("reset", error) from error
        self._see(raw)
        self._fresh_seed, self._steps, self._has_ended = seed, 0, False
        self._succeeded = None

    def _warn_if_the_seed_is_ignored(self) -> None:
        state, pictures, text = self._state, self.render(), text_in(self._raw)
        for _ in range(2):  # A counter may move on only at every second reset.
            self._start(0)
            changed = ["state"] * (not np.array_equal(state, self._state))
            changed += ["instruction"] * (text != text_in(self._raw))
            for camera, picture in self.render().items():
                if np.abs(picture.astype(np.int16) - pictures[camera]).max() > _RENDERING_NOISE:
                    changed.append(f"picture {camera!r}")
            if changed:
                _log.warning(
                    "%s starts differently from the same seed (its %s differs), so its episodes do not pair "
                    "up. Draw the whole scene from the `seed` of `reset`.",
                    self._task,
                    changed[0],
                )
                return

    def _see(self, raw: Any) -> None:
        self._raw, self._state = raw, self._read(raw, pictures=False)[0]

    def _read(self, raw: Any, *, pictures: bool) -> tuple[Floats, dict[str, Image]]:
        try:
            return self._reader.read(raw, pictures=pictures)
        except PavError as error:
            raise BrokenEnvironment(f"{self._task}: {error.cause}", error.remedy) from None

    def _read_flag(self, key: str, flag: Any) -> bool:
        if flag is True or flag is False:
            return flag
        try:
            return read_success(flag, f'info["{key}"] of {self._task}')
        except PavError as error:
            raise BrokenEnvironment(error.cause, error.remedy) from None

    def _fault(self, call: str, error: Exception) -> BrokenEnvironment:
        return BrokenEnvironment(
            f"`{call}` of {self._task} raised {tell_exception(error)}",
            "Mend the environment or its --env-arg",
        )


def _make(task: str, arguments: Mapping[str, Any]) -> Any:
    with needs_extra("gym"):
        import gymnasium
    import_from(Path.cwd())
    name = task.removeprefix(PREFIX)
    package = name.rpartition("/")[0]
    try:
        # As in LeRobot, `gym_pusht/PushT-v0` is registered by the package `gym_pusht`.
        if name not in gymnasium.registry and package.isidentifier() and find_spec(package):
            import_module(package)
        return gymnasium.make(name, **arguments)
    except gymnasium.error.UnregisteredEnv as error:
        raise PavError(
            f"Gymnasium does not know {task}: {error!s:.300}",
            "Check the id, and put the module that registers it first, as in gym:my_module:Name-v0",
        ) from None
    except Exception as error:
        raise PavError(
            f"Cannot make {task}: {tell_exception(error)}",
            "Check the id and each --env-arg, and that the module is installed or in the working directory",
        ) from error
