"""ROS parameters, declared from a node's settings model."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from pav_core.records.errors import PavError
from pav_core.records.given import Given, nested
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


def read_parameters(node: Node, kind: type[S], words: Given | None = None) -> S:
    """Declare the model's fields as read-only parameters, and return their checked values.

    A name that the model lacks is refused: ROS would ignore it, and a misspelt limit would not hold.
    A tool's `words` outrank what comes through ROS.
    """
    fields = dict(parameter_fields(kind))
    given = Given()
    for name, parameter in node._parameter_overrides.items():  # rclpy lists undeclared names nowhere else.
        if name.partition(".")[0] not in _ROS_OWN:
            given.add(name, _as_typed(parameter.value, _field(name, fields)), "among ROS's arguments")
    for name in words.values if words else ():
        _field(name, fields)
    given.outrank(words or Given())
    settings = parse_settings(kind, nested(given.values), "Parameter")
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


def _field(name: str, fields: Mapping[str, FieldInfo]) -> FieldInfo:
    if name.partition(".")[0] in _ROS_OWN:
        raise PavError(f"{name} is one of ROS's own parameters", "Give it after --ros-args -p")
    if name not in fields:
        raise PavError(f"Unknown parameter {name!r}", f"The nearest is {nearest(name, fields)!r}")
    return fields[name]


def _as_typed(value: Any, field: FieldInfo) -> Any:
    """ROS reads an empty list as no value, and a folder named 2025 as a number."""
    kinds = {field.annotation, *get_args(field.annotation)}
    if value is None and list in map(get_origin, kinds):
        return []
    takes_number = {int, float, bool} & kinds
    return str(value) if type(value) is int and not takes_number else value
