"""How a camera's picture is brought to the size that a policy was trained on."""

from typing import Any, Literal

from pydantic import Field, field_validator

from pav_core.records.observation import IMAGE_SIZE
from pav_core.records.settings import Settings


class Framing(Settings):
    """The defaults are openpi's."""

    height: int = Field(IMAGE_SIZE, ge=8, le=2048, description="pixels")
    width: int = Field(IMAGE_SIZE, ge=8, le=2048, description="pixels")
    padding: Literal["centre", "top_left", "none"] = Field(
        "centre", description="where the black that keeps the proportions goes; none stretches the picture"
    )
    antialias: bool = Field(True, description="false samples bilinearly, as LeRobot does")

    @field_validator("padding", mode="before")
    @classmethod
    def _any_spelling(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return "_".join(given.lower().replace("-", " ").replace("center", "centre").split())


OPENPI_FRAMING = Framing()
