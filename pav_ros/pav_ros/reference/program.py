"""Prints docs/parameters.md, from the settings models."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from pav_core.records.settings import Settings
from pav_ros.common.parameters import constraints, parameter_fields
from pav_ros.demo.program import DemoSettings
from pav_ros.doctor.program import DoctorSettings
from pav_ros.executor.settings import ExecutorSettings
from pav_ros.franka_bridge.node import BridgeSettings
from pav_ros.franka_sim.node import SimSettings
from pav_ros.launching.arguments import LaunchArguments
from pav_ros.monitor.node import MonitorSettings
from pav_ros.recorder.node import RecorderSettings
from pav_ros.replay.program import ReplaySettings
from pav_ros.series.program import SeriesSettings
from pav_ros.trials.program import TrialsSettings

MODELS: dict[str, type[Settings]] = {
    "Launch arguments": LaunchArguments,
    "executor": ExecutorSettings,
    "recorder": RecorderSettings,
    "monitor": MonitorSettings,
    "franka_bridge": BridgeSettings,
    "franka_sim": SimSettings,
    "doctor": DoctorSettings,
    "trials": TrialsSettings,
    "replay": ReplaySettings,
    "demo": DemoSettings,
    "series": SeriesSettings,
}
_INTRODUCTION = """\
# Parameters

<!-- Generated: python -m pav_ros.reference > docs/parameters.md -->

| To set | Write |
|---|---|
| a launch argument | `ros2 launch pav_ros franka_place_cube.launch.py speed_scale:=0.25` |
| any node's parameter, in a launch | `params:=FILE`, as in [fr3.yaml](../pav_ros/config/fr3.yaml) |
| a parameter of a node that runs alone | `ros2 run pav_ros executor --ros-args -p speed_scale:=0.25` |
| a parameter of `doctor`, `trials`, `replay` or `demo` | `ros2 run pav_ros trials episodes:=20` |

Parameters are fixed at start-up. A value out of range is refused, and so is an unknown name, with the
nearest valid one. A dotted name is a nested key in a file. Policy profiles are in [policies.md](policies.md),
selectors in [evaluation.md](evaluation.md) and training settings in [verifier.md](verifier.md).
"""
_UNIT = re.compile(r"([\w/^%]{1,8})(?:: |, (?=in ))(.*)")


def page() -> str:
    return "\n".join([_INTRODUCTION, *(line for item in MODELS.items() for line in _section(*item))])


def _section(title: str, kind: type[Settings]) -> Iterator[str]:
    yield f"## {title}\n"
    if kind.__doc__:
        yield kind.__doc__.strip().partition("\n")[0] + "\n"
    inherited = dict(parameter_fields(ExecutorSettings)) if kind is DoctorSettings else {}
    yield "| Name | Default | Unit | Range | Meaning |\n|---|---|---|---|---|"
    for name, field in parameter_fields(kind):
        if name not in inherited:
            described = _UNIT.fullmatch(field.description or "")
            unit, meaning = described.groups() if described else ("", field.description or "")
            cells = (
                f"`{name}`",
                _default(field.default),
                unit,
                _range(field),
                meaning,
            )
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    yield ""


def _default(value: Any) -> str:
    if value in (None, ""):
        return ""
    plain = json.loads(json.dumps(to_jsonable_python(value)), parse_float=lambda text: round(float(text), 4))
    return f"`{plain if isinstance(plain, str) else json.dumps(plain)}`"


def _range(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(get_args(field.annotation))
    return constraints(field)


def main() -> int:
    print(page(), end="")
    return 0
