"""Which cameras a rig has, and their topics."""

import os
import re

from pydantic import Field, field_validator, model_validator

from pav_core.policies.profile import SHIPPED_PROFILES, load_profile
from pav_core.records.observation import CAMERAS
from pav_core.records.settings import Settings

CAMERA_NAME = re.compile(r"[A-Za-z]\w{0,59}", re.ASCII)
CAMERAS_HELP = (
    "The topics of cameras of any name, as NAME=TOPIC with commas between. The names are those of the "
    "policy's profile, and one that is left out is read from /camera/NAME/image_raw"
)


def usual_topic(camera: str) -> str:
    return f"/camera/{camera}/image_raw"


def view_topic(camera: str) -> str:
    """Where the monitor shows the camera's picture as the policy saw it."""
    return f"/pav/view/{camera}"


def _camera(name: str) -> str:
    description = (
        f"The {name} camera's topic, reliable or best effort: Image (rgb8, bgr8, rgba8, bgra8, mono8, YUYV, "
        "UYVY, 8-bit Bayer) or CompressedImage (JPEG, PNG)"
    )
    return Field(usual_topic(name), min_length=1, description=description)


class CameraSettings(Settings):
    policy_profile: str = Field(
        "", description="The policy's keys, action space and deadlines: a shipped profile's name, or a file"
    )
    cameras: str = Field("", max_length=4000, description=CAMERAS_HELP)
    front_camera: str = _camera("front")
    wrist_camera: str = _camera("wrist")
    side_camera: str = _camera("side")

    def camera_topics(self) -> dict[str, str]:
        """The topic of each camera that the policy uses."""
        used = list(load_profile(self.policy_profile).camera_keys if self.policy_profile else CAMERAS)
        given = self._named_topics()
        if unused := given.keys() - {*used, *CAMERAS}:
            raise ValueError(
                f"cameras names {min(unused)}, and the policy's profile has {', '.join(used)}; "
                "a camera needs its request key under `cameras` in the file that policy_profile names"
            )
        return {camera: self.camera_topic(camera) for camera in used}

    def camera_topic(self, camera: str) -> str:
        own_setting = getattr(self, f"{camera}_camera") if camera in CAMERAS else None
        return self._named_topics().get(camera) or own_setting or usual_topic(camera)

    def _named_topics(self) -> dict[str, str]:
        topics: dict[str, str] = {}
        for word in re.sub(r"\s*=\s*", "=", self.cameras).replace(",", " ").split():
            name, _, topic = word.partition("=")
            name = name.lower() if name.lower() in CAMERAS else name
            if not (CAMERA_NAME.fullmatch(name) and topic):
                raise ValueError(f"cameras holds {word!r:.80}; write NAME=TOPIC, as in top=/camera/image_raw")
            if name in topics or (name in CAMERAS and getattr(self, f"{name}_camera") != usual_topic(name)):
                raise ValueError(f"the {name} camera's topic is given twice")
            topics[name] = topic
        return topics

    @field_validator("policy_profile")
    @classmethod
    def _profile_from_any_folder(cls, name: str) -> str:
        return name if name in SHIPPED_PROFILES else from_any_folder(name)

    @model_validator(mode="after")
    def _cameras_suit_the_policy(self) -> "CameraSettings":
        self.camera_topics()
        return self


def from_any_folder(name: str) -> str:
    """Tools read a path from the running node, in a working directory of their own."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.exists(path) else name
