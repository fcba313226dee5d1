"""Policy profiles: how PAV's observations and actions map to those of one policy."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StringConstraints, field_validator, model_validator

from pav_core.policies.wire import EXTENSION_KEY, Message
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.observation import Observation
from pav_core.records.settings import Settings, parse_settings, read_mapping
from pav_core.robot.franka import ARM_JOINTS

PROFILE_VERSION = 1
SHIPPED_PROFILES = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.yaml"))}

Key = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
ActionSpace = Literal["joint_positions", "joint_offsets", "joint_deltas", "joint_velocities", "native"]
_UNITS: dict[ActionSpace, str] = {
    "joint_positions": "rad",
    "joint_offsets": "rad from the observed pose",
    "joint_deltas": "rad a step",
    "joint_velocities": "rad/s",
    "native": "the environment's units",
}


class CameraKeys(Settings):
    front: Key | None = None
    wrist: Key | None = None
    side: Key | None = None


class Deadlines(Settings):
    connect: float = Field(5, gt=0, le=600, description="s: to connect and receive the metadata")
    first_reply: float = Field(
        300, gt=0, le=3600, description="s: for the first reply on a connection, when a model may compile"
    )
    reply: float = Field(
        10, gt=0, le=600, description="s: for each later reply, and again for each extra sample"
    )


class Profile(Settings):
    version: int = Field(PROFILE_VERSION, ge=1, le=PROFILE_VERSION, description="of this file format")
    cameras: CameraKeys = Field(
        CameraKeys(
            front="observation/front_image", wrist="observation/wrist_image", side="observation/side_image"
        ),
        description="the request key of each camera; a camera that is left out is not sent",
    )
    image_group: Key | None = Field(None, description="a request key under which the pictures are nested")
    channels_first: bool = Field(False, description="send pictures as (3, height, width)")
    state_key: Key = Field("observation/state", description="the request key of the joints and the gripper")
    gripper_key: Key | None = Field(None, description="a request key of its own for the gripper")
    prompt_key: Key = Field("prompt", description="the request key of the instruction")
    actions_key: Key = Field("actions", description="the reply key of the chunk")
    action_space: ActionSpace = Field("joint_positions", description="what a chunk's first 7 columns hold")
    action_scale: float = Field(1, gt=0, le=10, description="multiplies offsets, deltas and velocities")
    action_rate: float = Field(CONTROL_RATE, ge=1, le=1000, description="Hz: a velocity lasts one period")
    gripper_open: float = Field(0, description="the policy's value for an open gripper")
    gripper_closed: float = Field(1, description="the policy's value for a closed gripper")
    deadlines: Deadlines = Deadlines()

    @field_validator("action_space", mode="before")
    @classmethod
    def _any_spelling(cls, given: Any) -> Any:
        return "_".join(given.lower().replace("-", " ").split()) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> "Profile":
        if not self.camera_keys:
            raise ValueError("cameras names no camera")
        keys = [*self.camera_keys.values(), self.image_group, self.state_key, self.gripper_key]
        keys += [self.prompt_key, EXTENSION_KEY]
        if repeated := [key for key in keys if key and keys.count(key) > 1]:
            raise ValueError(f"the request key {repeated[0]!r} is used twice")
        if self.gripper_open == self.gripper_closed:
            raise ValueError(f"gripper_open and gripper_closed are both {self.gripper_open:g}")
        if self.action_scale != 1 and self.action_space in ("joint_positions", "native"):
            raise ValueError(f"action_scale does not apply to {self.action_space}")
        if self.action_space == "native" and (self.gripper_open, self.gripper_closed) != (0, 1):
            raise ValueError("gripper_open and gripper_closed do not apply to native")
        return self

    @property
    def camera_keys(self) -> dict[str, str]:
        return self.cameras.model_dump(exclude_none=True)

    @property
    def action_description(self) -> str:
        """The action space with its units, for logs and bags."""
        scale = "" if self.action_scale == 1 else f"{self.action_scale:g} "
        return f"{self.action_space} ({scale}{_UNITS[self.action_space]})"

    @property
    def digest(self) -> str:
        """Identifies what the policy sees and how its chunk is read; empty for the default profile."""
        changed = self.model_dump(exclude_defaults=True, exclude={"version", "deadlines"})
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:8] if changed else ""

    def request(self, observation: Observation) -> Message:
        """The observation under the policy's keys, with the gripper in the policy's convention."""
        if missing := [camera for camera in self.camera_keys if camera not in observation.images]:
            raise PavError(
                f"The policy's profile uses the {missing[0]} camera, which the observation lacks",
                "Add that camera, or leave it out of the profile's `cameras`",
            )
        axes = (2, 0, 1) if self.channels_first else (0, 1, 2)
        images = {key: observation.images[name].transpose(axes) for name, key in self.camera_keys.items()}
        request: Message = {self.image_group: images} if self.image_group else images
        state = np.array(observation.state, dtype=np.float64)
        state[-1] = self.gripper_open + state[-1] * (self.gripper_closed - self.gripper_open)
        if self.gripper_key:
            state, request[self.gripper_key] = state[:-1], state[-1:]
        return request | {self.state_key: state, self.prompt_key: observation.instruction}

    def targets(self, chunk: Floats, state: Floats) -> Floats:
        """The policy's chunk, (H, 8), as absolute joint targets in rad and a gripper from 0 (open) to 1.

        Values that are not finite keep their step and column, so that the safety check can name them.
        """
        native = self.action_space == "native"
        if chunk.ndim != 2 or not (native or chunk.shape[1] == ARM_JOINTS + 1):
            raise UnsafeMotion(
                f"The policy's chunk has shape {chunk.shape}, not (steps, {'actions' if native else 8})",
                "Use a policy that gives seven joints and the gripper, or the profile of its benchmark",
            )
        if native:
            return chunk
        joints, gripper = chunk[:, :ARM_JOINTS], chunk[:, ARM_JOINTS]
        with np.errstate(invalid="ignore", over="ignore"):
            if self.action_space == "joint_velocities":
                joints = joints / self.action_rate
            if self.action_space in ("joint_velocities", "joint_deltas"):
                joints = np.cumsum(joints, axis=0)
            if self.action_space != "joint_positions":
                joints = state[:ARM_JOINTS] + self.action_scale * joints
            closure = (gripper - self.gripper_open) / (self.gripper_closed - self.gripper_open)
        return np.column_stack([joints, closure])


def load_profile(name: str | Path) -> Profile:
    """A shipped profile by its name, or a YAML or JSON file by its path."""
    path = SHIPPED_PROFILES.get(str(name).strip().lower(), Path(name).expanduser())
    if not path.exists():
        raise PavError(
            f"Policy profile {str(name)!r} is neither a file nor a shipped profile",
            f"Give the path of a YAML file, or choose from {', '.join(SHIPPED_PROFILES)}",
        )
    values = read_mapping(path)
    if not values:
        raise PavError(f"The policy profile {path} is empty", "Write its settings, or leave the profile out")
    version = values.get("version")
    if isinstance(version, int) and version > PROFILE_VERSION:
        raise PavError(
            f"{path} is a version {version} profile, and this PAV reads up to version {PROFILE_VERSION}",
            "Upgrade PAV",
        )
    return parse_settings(Profile, values, str(path))
