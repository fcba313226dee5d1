"""Policy profiles: how PAV's observations and actions map to those of one policy."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator

from pav_core.policies.end_effector import EndEffector, Kind
from pav_core.policies.wire import EXTENSION_KEY, Message
from pav_core.records.arm_model import ArmModel
from pav_core.records.arrays import Floats
from pav_core.records.episode import CONTROL_RATE
from pav_core.records.errors import PavError, UnsafeMotion
from pav_core.records.framing import Framing
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.settings import Settings, parse_settings, read_mapping

PROFILE_VERSION = 1
SHIPPED_PROFILES = {path.stem: path for path in sorted(Path(__file__).with_name("profiles").glob("*.yaml"))}

Key = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
ActionSpace = Literal[
    "joint_positions",
    "joint_offsets",
    "joint_deltas",
    "joint_velocities",
    "end_effector_poses",
    "end_effector_offsets",
    "end_effector_deltas",
    "native",
]
_UNITS: dict[ActionSpace, str] = {
    "joint_positions": "rad",
    "joint_offsets": "rad from the observed pose",
    "joint_deltas": "rad a step",
    "joint_velocities": "rad/s",
    "end_effector_poses": "m and rad",
    "end_effector_offsets": "m and rad from the observed pose",
    "end_effector_deltas": "m and rad a step",
    "native": "the environment's units",
}
_POSE_KINDS: dict[ActionSpace, Kind] = {
    "end_effector_poses": "poses",
    "end_effector_offsets": "offsets",
    "end_effector_deltas": "deltas",
}
_ABSOLUTE = ("joint_positions", "end_effector_poses", "native")


class CameraKeys(Settings):
    """By the camera's name. The three usual names are declared, and any other is taken too."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Key]

    front: Key | None = None
    wrist: Key | None = None
    side: Key | None = None

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return {} if given is None else given
        names = [str(key).strip() for key in given]
        names = [name.lower() if name.lower() in CAMERAS else name for name in names]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is given twice")
        return dict(zip(names, given.values(), strict=True))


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
    framing: Framing | None = Field(
        None,
        description="how pictures are resized: height, width, padding (centre, top_left or none) and "
        "antialias; by default as the server says, or else as openpi does: 224, 224, centre, true",
    )
    state_key: Key = Field("observation/state", description="the request key of the state")
    state_space: Literal["joint_positions", "end_effector_pose"] = Field(
        "joint_positions", description="what an arm's state holds before the gripper"
    )
    gripper_key: Key | None = Field(None, description="a request key of its own for the gripper")
    prompt_key: Key = Field("prompt", description="the request key of the instruction")
    actions_key: Key = Field("actions", description="the reply key of the chunk")
    action_space: ActionSpace = Field("joint_positions", description="what a chunk holds before the gripper")
    end_effector: EndEffector = Field(
        EndEffector(), description="how poses are written, in actions and in the state"
    )
    action_limit: float | None = Field(
        None, gt=0, description="offsets, deltas and velocities are clipped to ± this, before action_scale"
    )
    action_scale: float = Field(1, gt=0, le=10, description="multiplies offsets, deltas and velocities")
    action_rate: float = Field(
        CONTROL_RATE, ge=1, le=1000, description="Hz of the actions; a velocity lasts one period"
    )
    gripper_open: float = Field(0, description="the policy's value for an open gripper")
    gripper_closed: float = Field(1, description="the policy's value for a closed gripper")
    deadlines: Deadlines = Deadlines()

    @field_validator("action_space", "state_space", mode="before")
    @classmethod
    def _any_spelling(cls, given: Any) -> Any:
        return "_".join(given.lower().replace("-", " ").split()) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> "Profile":
        if self.action_space != "native" and not self.camera_keys:
            raise ValueError("cameras names no camera, and it needs one unless action_space is native")
        keys = [*self.camera_keys.values(), self.image_group, self.state_key, self.gripper_key]
        keys += [self.prompt_key, EXTENSION_KEY]
        if repeated := [key for key in keys if key and keys.count(key) > 1]:
            raise ValueError(f"the request key {repeated[0]!r} is used twice")
        if self.gripper_open == self.gripper_closed:
            raise ValueError(f"gripper_open and gripper_closed are both {self.gripper_open:g}")
        for name, is_set in (("action_scale", self.action_scale != 1), ("action_limit", self.action_limit)):
            if is_set and self.action_space in _ABSOLUTE:
                raise ValueError(f"{name} does not apply to {self.action_space}")
        has_pose_state = self.state_space == "end_effector_pose"
        if has_pose_state and self.action_space == "native":
            raise ValueError("state_space does not apply to native")
        if has_pose_state or self.action_space in _POSE_KINDS:
            self.end_effector.check_stated(_POSE_KINDS.get(self.action_space), in_state=has_pose_state)
        elif self.end_effector.model_dump(exclude_defaults=True):
            raise ValueError("end_effector is set, but neither action_space nor state_space holds poses")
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
    def stated_rate(self) -> float:
        """Hz; 0 where the profile neither gives a rate nor depends on one."""
        is_stated = "action_rate" in self.model_fields_set or self.action_space == "joint_velocities"
        return self.action_rate if is_stated else 0.0

    @property
    def is_invertible(self) -> bool:
        """Whether `own_chunk` works."""
        return self.action_space not in _POSE_KINDS

    @property
    def digest(self) -> str:
        """Identifies what the policy sees and how its chunk is read; empty for the default profile."""
        # Like the arm's speed limit, action_limit only bounds a chunk, and a verifier carries over.
        changed = self.model_dump(exclude_defaults=True, exclude={"version", "deadlines", "action_limit"})
        return hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:8] if changed else ""

    def request(self, observation: Observation) -> Message:
        """The observation under the policy's keys, with the gripper in the policy's convention."""
        if missing := [camera for camera in self.camera_keys if camera not in observation.images]:
            raise PavError(
                f"The policy's profile uses the {missing[0]} camera, "
                f"and the observation has {list(observation.images) or 'no pictures'}",
                "Add that camera, or name only those that there are under the profile's `cameras`",
            )
        axes = (2, 0, 1) if self.channels_first else (0, 1, 2)
        images = {key: observation.images[name].transpose(axes) for name, key in self.camera_keys.items()}
        request: Message = {self.image_group: images} if self.image_group else images
        state = np.array(observation.state, dtype=np.float64)
        state[-1] = self.gripper_open + state[-1] * (self.gripper_closed - self.gripper_open)
        if self.state_space == "end_effector_pose":
            state = np.append(self.end_effector.pose(_needed(observation.arm), state[:-1]), state[-1])
        if self._lacks_hand(observation.arm):
            state = state[:-1]
        elif self.gripper_key:
            state, request[self.gripper_key] = state[:-1], state[-1:]
        return request | {self.state_key: state, self.prompt_key: observation.instruction}

    def targets(self, chunk: Floats, state: Floats, arm: ArmModel | None = None) -> Floats:
        """The policy's chunk, (H, D), as absolute joint targets in rad and a gripper from 0 (open) to 1.

        Values that are not finite keep their step and column, so that the safety check can name them.
        """
        self._check_shape(chunk, state, arm)
        if self.action_space == "native":
            return chunk
        if self._lacks_hand(arm):
            chunk = np.column_stack([chunk, np.full(len(chunk), self.gripper_open)])
        motion, gripper = chunk[:, :-1], chunk[:, -1]
        if limit := self.action_limit:
            motion = np.where(np.isfinite(motion), motion.clip(-limit, limit), motion)
        with np.errstate(invalid="ignore", over="ignore"):
            closure = (gripper - self.gripper_open) / (self.gripper_closed - self.gripper_open)
            return np.column_stack([self._joints(motion, state[:-1], arm), closure])

    def own_chunk(self, targets: Floats, state: Floats, arm: ArmModel | None = None) -> Floats:
        """The inverse of `targets`: what the policy would have to give for them."""
        if self.action_space == "native":
            return targets
        motion = targets[:, :-1]
        if self.action_space != "joint_positions":
            motion = (motion - state[:-1]) / self.action_scale
        if self.action_space in ("joint_velocities", "joint_deltas"):
            motion = np.diff(motion, axis=0, prepend=0)
        if self.action_space == "joint_velocities":
            motion = motion * self.action_rate
        gripper = self.gripper_open + targets[:, -1] * (self.gripper_closed - self.gripper_open)
        return motion if self._lacks_hand(arm) else np.column_stack([motion, gripper])

    def _lacks_hand(self, arm: ArmModel | None) -> bool:
        """Then PAV's last column is 0, and the policy neither sees nor gives it."""
        return arm is not None and not arm.has_hand and self.action_space != "native"

    def _joints(self, motion: Floats, observed: Floats, arm: ArmModel | None) -> Floats:
        if kind := _POSE_KINDS.get(self.action_space):
            return self.end_effector.joint_targets(_needed(arm), motion, kind, observed, self.action_scale)
        if self.action_space == "joint_velocities":
            motion = motion / self.action_rate
        if self.action_space in ("joint_velocities", "joint_deltas"):
            motion = np.cumsum(motion, axis=0)
        return motion if self.action_space == "joint_positions" else observed + self.action_scale * motion

    def _check_shape(self, chunk: Floats, state: Floats, arm: ArmModel | None) -> None:
        columns = ""
        if self.action_space == "native":
            width, remedy = 0, "Have the policy give one chunk, with a row for each step"
        elif self.action_space in _POSE_KINDS:
            width = self.end_effector.width + 1 - self._lacks_hand(arm)
            remedy = "Set `end_effector: {rotation: ...}` in the profile to what the policy gives"
        else:
            width = len(state) - self._lacks_hand(arm)
            columns = f": {', '.join(arm.columns)}" if arm else ""
            remedy = "Unless the policy gives each joint and the gripper, set `action_space` in its profile"
        if chunk.ndim != 2 or width not in (0, chunk.shape[1]):
            raise UnsafeMotion(
                f"The policy's chunk has shape {chunk.shape}, not (steps, {width or 'actions'}){columns}",
                remedy,
            )


def _needed(arm: ArmModel | None) -> ArmModel:
    if arm is None:
        raise PavError(
            "The profile holds poses, which need an arm's kinematics",
            "Run it on an arm, or on bags that PAV recorded on one",
        )
    return arm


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
