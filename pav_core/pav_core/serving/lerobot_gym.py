"""A LeRobot checkpoint on a Gymnasium task, connected as `lerobot-eval` connects them, with no profile.

| The observation's key | The policy's feature |
|---|---|
| `pixels/NAME` | `observation.images.NAME` |
| the only picture | the only camera |
| `agent_pos` | `observation.state` |
| `environment_state` | `observation.environment_state` |
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.envs import EnvConfig

from pav_core.policies.profile import Profile
from pav_core.policies.profiled import ProfiledPolicy
from pav_core.policies.wire import Message
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.serving.lerobot import open_checkpoint
from pav_core.serving.lerobot_checkpoint import ENVIRONMENT_STATE, STATE

_STATE_KEYS = {STATE: "agent_pos", ENVIRONMENT_STATE: "environment_state"}


class LeRobotGymPolicy(ProfiledPolicy):
    def __init__(self, folder: Path, tasks: Sequence[str]) -> None:
        backend = open_checkpoint(folder)
        super().__init__(backend, Profile(action_space="native"))
        self._checkpoint = checkpoint = backend.checkpoint
        self._cameras = {f"pixels/{name.rpartition('.')[2]}": name for name in checkpoint.cameras}
        if len(checkpoint.cameras) == 1:
            self._cameras["pixels"] = checkpoint.cameras[0]
        self._instructions = {_settings(task).get("instruction", _gym_id(task)) for task in tasks}
        self.info = replace(self.info, cameras=tuple(self._cameras))

    def environment_defaults(self, task: str) -> Mapping[str, Any]:
        arguments = dict(_settings(task).get("gym_kwargs", {}))
        if "obs_type" in arguments and ENVIRONMENT_STATE in self._checkpoint.state_sizes:
            arguments["obs_type"] = "environment_state_agent_pos"
        return arguments

    def _request(self, observation: Observation) -> Message:
        request: Message = {self._cameras.get(name, name): one for name, one in observation.images.items()}
        if len(request) == len(self._checkpoint.cameras) == 1:
            request = dict(zip(self._checkpoint.cameras, request.values(), strict=True))
        keys, raw = [_STATE_KEYS[feature] for feature in self._checkpoint.state_sizes], observation.raw
        if keys and isinstance(raw, Mapping) and all(key in raw for key in keys):
            request[STATE] = np.concatenate([np.ravel(raw[key]) for key in keys])
        elif len(keys) > 1:
            raise PavError(
                f"The policy reads {' and '.join(keys)}, and the observation does not have both",
                "Name them so in the environment, or give a --profile",
            )
        else:
            request[STATE] = observation.state
        if self._checkpoint.takes_language:
            request["prompt"] = observation.instruction or self._only_instruction()
        return request

    def _only_instruction(self) -> str:
        if len(self._instructions) != 1:
            raise PavError(
                "The policy needs an instruction, and these tasks have none in their observations",
                "Run one task at a time, which then gets LeRobot's instruction for it",
            )
        return str(next(iter(self._instructions)))


def _gym_id(task: str) -> str:
    return task.rpartition(":")[2]


def _settings(task: str) -> Mapping[str, Any]:
    """LeRobot's `gym_kwargs` and `instruction` for one of its tasks, such as gym:gym_pusht/PushT-v0."""
    package, _, name = _gym_id(task).partition("/")
    kind = EnvConfig.get_known_choices().get(package.removeprefix("gym_"))
    if not (kind and package.startswith("gym_")):
        return {}
    config = kind(task=name)
    own = config.sim_settings().get("kwargs", {}) if hasattr(config, "sim_settings") else {}
    return {"gym_kwargs": config.gym_kwargs, **own}
