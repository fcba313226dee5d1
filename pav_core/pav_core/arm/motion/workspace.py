"""The box that the fingertips must stay in."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, field_validator, model_validator

from pav_core.records.arrays import Floats
from pav_core.records.errors import ErrorCode, PavError, UnsafeMotion
from pav_core.records.settings import Settings

_BEYOND_REACH = 2.0
_ROUNDING = 1e-6
TableHeight = Annotated[float, Field(ge=-_BEYOND_REACH, le=_BEYOND_REACH)] | Literal["none", "unset"]


def _bound(default: float, meaning: str) -> float:
    description = f"m, in the base frame: {meaning} of the point between the fingertips"
    return Field(default=default, ge=-_BEYOND_REACH, le=_BEYOND_REACH, description=description)


class Workspace(Settings):
    """A bound that is left out lies beyond the arm's reach."""

    x_min: float = _bound(-_BEYOND_REACH, "the least x")
    x_max: float = _bound(_BEYOND_REACH, "the greatest x")
    y_min: float = _bound(-_BEYOND_REACH, "the least y")
    y_max: float = _bound(_BEYOND_REACH, "the greatest y")
    table_height: TableHeight = Field(
        default="unset",
        description="m, in the base frame: the least z of the point between the fingertips, or `none` if the "
        "arm can reach no table or floor. A real arm does not move while this is unset",
    )
    z_max: float = _bound(_BEYOND_REACH, "the greatest z")

    @property
    def corners(self) -> Floats:
        """(2, 3) m: the lower and the upper one."""
        z_min = -_BEYOND_REACH if isinstance(self.table_height, str) else self.table_height
        return np.array([[self.x_min, self.y_min, z_min], [self.x_max, self.y_max, self.z_max]])

    @property
    def is_bounded(self) -> bool:
        return bool((np.abs(self.corners) < _BEYOND_REACH).any())

    def require_table(self) -> None:
        """Raise until the user has stated the table's height, or that there is no table."""
        if self.table_height == "unset":
            raise PavError(
                "table_height is not set, so nothing would keep the hand out of the table",
                "Launch with table_height:= the least height of the fingertips above the arm's base, in m, "
                "or with table_height:=none (the executor's parameter is safety.workspace.table_height)",
                ErrorCode.INVALID_GOAL,
            )

    def first_exit(self, tips: Floats, start: Floats, margin: float) -> tuple[int, UnsafeMotion] | None:
        """The first of `tips`, (n, 3) m, that is not `margin` inside the box, and the fault to report.

        From a `start`, (3,), that is further out already, the fingertips may go no further than that.
        A negative margin is a tolerance.
        """
        lower, upper = self.corners + np.array([[1], [-1]]) * max(margin, 0)
        slack = _ROUNDING - min(margin, 0)
        too_high = tips > np.maximum(upper, start) + slack
        outside = too_high | (tips < np.minimum(lower, start) - slack)
        if not outside.any():
            return None
        index, axis = np.argwhere(outside)[0]
        bounds = (("x_min", "x_max"), ("y_min", "y_max"), ("table_height", "z_max"))[axis]
        bound = bounds[int(too_high[index, axis])]
        near = f", or within {1000 * margin:g} mm of it" if margin > 0 else ""
        return int(index), UnsafeMotion(
            f"The fingertips would leave the workspace: {'xyz'[axis]} = {tips[index, axis]:.3f} m "
            f"is past {bound} = {getattr(self, bound)}{near}",
            "Check the scene, or widen safety.workspace",
            ErrorCode.OUTSIDE_WORKSPACE,
        )

    @field_validator("table_height", mode="wrap")
    @classmethod
    def _a_height_or_none(cls, given: object, parse: ValidatorFunctionWrapHandler) -> object:
        try:
            return parse(str(given).strip().lower())  # As text, so that `false` does not pass for 0.
        except ValueError:
            raise ValueError(
                f"write a height from -{_BEYOND_REACH:g} to {_BEYOND_REACH:g} m, or none, not {given!r:.40}"
            ) from None

    @model_validator(mode="after")
    def _has_room(self) -> "Workspace":
        for axis, lower, upper in zip("xyz", *self.corners, strict=True):
            if lower >= upper:
                raise ValueError(f"no {axis} lies between {lower} and {upper}")
        return self
