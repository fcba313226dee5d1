"""The box that the fingertips must stay in."""

import numpy as np
from pydantic import Field, model_validator

from pav_core.arm.robot.chain import Chain
from pav_core.records.arrays import Floats
from pav_core.records.errors import ErrorCode, UnsafeMotion
from pav_core.records.settings import Settings

_BEYOND_REACH = 2.0
_ROUNDING = 1e-6


def _bound(default: float, meaning: str) -> float:
    description = f"m, in the base frame: {meaning} of the point between the fingertips"
    return Field(default=default, ge=-_BEYOND_REACH, le=_BEYOND_REACH, description=description)


class Workspace(Settings):
    """A bound that is left out lies beyond the arm's reach."""

    x_min: float = _bound(-_BEYOND_REACH, "the least x")
    x_max: float = _bound(_BEYOND_REACH, "the greatest x")
    y_min: float = _bound(-_BEYOND_REACH, "the least y")
    y_max: float = _bound(_BEYOND_REACH, "the greatest y")
    table_height: float = _bound(-_BEYOND_REACH, "the least z")
    z_max: float = _bound(_BEYOND_REACH, "the greatest z")

    @property
    def corners(self) -> Floats:
        """(2, 3) m: the lower and the upper one."""
        return np.array([[self.x_min, self.y_min, self.table_height], [self.x_max, self.y_max, self.z_max]])

    @property
    def has_table(self) -> bool:
        return self.table_height > -_BEYOND_REACH

    @model_validator(mode="after")
    def _has_room(self) -> "Workspace":
        for axis, lower, upper in zip("xyz", *self.corners, strict=True):
            if lower >= upper:
                raise ValueError(f"no {axis} lies between {lower} and {upper}")
        return self

    def check(self, path: Floats, start: Floats, chain: Chain) -> None:
        """Refuse joint positions, (n, J), that leave the box. From a `start` outside it, (J,), no further."""
        lower, upper = corners = self.corners
        if (np.abs(corners) == _BEYOND_REACH).all():
            return
        tips = chain.position(np.vstack([start, path]))
        outside = (tips < np.minimum(lower, tips[0]) - _ROUNDING) | (
            tips > np.maximum(upper, tips[0]) + _ROUNDING
        )
        if outside.any():
            index, axis = np.argwhere(outside)[0]
            bounds = (("x_min", "x_max"), ("y_min", "y_max"), ("table_height", "z_max"))[axis]
            bound = bounds[int(tips[index, axis] > upper[axis])]
            raise UnsafeMotion(
                f"The fingertips would leave the workspace: {'xyz'[axis]} = {tips[index, axis]:.3f} m "
                f"is past {bound} = {getattr(self, bound)}",
                "Check the scene, or widen safety.workspace",
                ErrorCode.OUTSIDE_WORKSPACE,
            )
