"""ROS parameters, declared from a node's settings model."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from pav_core.records.errors import PavError
from pav_core.records.settings import S, Settings, nearest, parse_settings

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")
_BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def parameter_fields(kind: type[Settings], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Each parameter's name and declaration. A nested model gives dotted names."""
    for name, field in kind.model_fields.items():
        if isinstance(field.default, Settings):
            yield from parameter_fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def constraints(field: FieldInfo) -> str:
    """The range of a parameter, such as `> 0, <= 1`."""
    return ", ".join(
        f"{sign} {getattr(rule, bound)}"
        for rule in field.metadata
        for bound, sign in _BOUNDS.items()
        if hasattr(rule, bound)
    )


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Values by dotted name, as the mappings that a settings model takes."""
    root: dict[str, Any] = {}
    for name, value in flat.items():
        *groups, key = name.split(".")
        values = root
        for group in groups:
            values = values.setdefault(group, {})
        values[key] = value
    return root


def read_parameters(node: Node, kind: type[S]) -> S:
    """Declare the model's fields as read-only parameters, and return their checked values.

    A name that the model lacks is refused: ROS would ignore it, and a misspelt limit would not hold.
    """
    fields = dict(parameter_fields(kind))
    given: dict[str, Any] = {}
    for name, parameter in node._parameter_overrides.items():  # rclpy lists undeclared names nowhere else.
        if name.partition(".")[0] in _ROS_OWN:
            continue
        if name not in fields:
            raise PavError(f"Unknown parameter {name!r}", f"The nearest is {nearest(name, fields)!r}")
        if parameter.value is not None:
            given[name] = _as_typed(parameter.value, fields[name])
    settings = parse_settings(kind, nested(given), "Parameter")
    for name, field in fields.items():
        value = settings.model_dump(mode="json")
        for key in name.split("."):
            value = value[key]
        descriptor = ParameterDescriptor(
            description=field.description or "",
            additional_constraints=constraints(field),
            read_only=True,
            dynamic_typing=True,
        )
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return settings


def _as_typed(value: Any, field: FieldInfo) -> Any:
    """ROS reads a folder named 2025 as a number; a parameter that takes no number gets it as text."""
    takes_number = {int, float, bool} & {field.annotation, *get_args(field.annotation)}
    return str(value) if type(value) is int and not takes_number else value
