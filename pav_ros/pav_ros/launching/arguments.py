"""The launch arguments, and the parameter file that can hold them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from pav_core.records.errors import PavError
from pav_core.records.settings import nearest, parse_settings, read_mapping
from pav_ros.common.profiles import DriverSettings

NODES = ("executor", "recorder", "monitor", "franka_sim", "franka_bridge")
_SIMULATED_ONLY = ("seed", "judge")
_REAL_ONLY = ("driver_namespace", "controller", "gripper")
Parameters = dict[str, Any]


class LaunchArguments(DriverSettings):
    """What the launch files and `bringup` take as `name:=value`. An unset one leaves the node's default."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    params: str = Field(
        "", description="A YAML file of these arguments, and of parameters under each node's name"
    )
    policy: str | None = Field(None, description="builtin, or a server's address as ws://HOST:PORT")
    policy_profile: str | None = Field(None, description="A shipped policy profile's name, or a file")
    verifier: str | None = Field(None, description="A verifier's folder")
    selector: str | None = Field(
        None, description="For goals that name none: pav, random, fixed:N or a rival"
    )
    instruction: str | None = Field(None, description="For goals that give none")
    max_steps: int | None = Field(None, description="steps: the limit for goals that give none")
    dry_run: bool | None = Field(None, description="Query, score and show everything, and move nothing")
    speed_scale: float | None = Field(
        None, description="The share of the policy's speed at which the arm moves"
    )
    front_camera: str | None = Field(None, description="The front camera's topic")
    wrist_camera: str | None = Field(None, description="The wrist camera's topic")
    side_camera: str | None = Field(None, description="The side camera's topic")
    rollouts: str | None = Field(None, description="The folder for the episodes' bags")
    rviz: bool = Field(False, description="Open RViz")
    episodes: int = Field(
        0, ge=0, le=100_000, description="Run this many simulated episodes and end; 0 waits for goals"
    )
    seed: int | None = Field(
        None, ge=0, lt=2**31 - 100_000, description="The first simulated scene; each episode takes the next"
    )
    judge: bool | None = Field(None, description="Whether the simulator labels the episodes")

    @model_validator(mode="after")
    def _suit_the_robot(self) -> "LaunchArguments":
        if self.robot != "sim" and self.episodes:
            raise ValueError("a real robot never moves without a goal, so episodes must be 0; use `trials`")
        for name in _REAL_ONLY if self.robot == "sim" else _SIMULATED_ONLY:
            if getattr(self, name) not in (None, ""):
                raise ValueError(f"{name} does not apply to robot:={self.robot}")
        return self


def read_arguments(words: list[str]) -> tuple[LaunchArguments, dict[str, Parameters]]:
    """The arguments, where `name:=value` words outrank the file's, and the file's parameters by node."""
    given: Parameters = {}
    for word in words:
        name, sign, value = word.partition(":=")
        if not (name and sign):
            raise PavError(f"{word!r} is not an argument", "Write name:=value, with no spaces")
        given[_key(name)] = value
    given = {name: value for name, value in given.items() if value}
    arguments, sections = _read_file(Path(given["params"]).expanduser()) if "params" in given else ({}, {})
    return parse_settings(LaunchArguments, arguments | given, "Launch argument"), sections


def _read_file(path: Path) -> tuple[Parameters, dict[str, Parameters]]:
    """ROS would pass over a misspelt node name in silence, and with it every limit that was set there."""
    if not (entries := read_mapping(path)):
        raise PavError(f"The parameter file {path} is empty", "Write its settings, or leave out params")
    arguments: Parameters = {}
    sections: dict[str, Parameters] = {}
    for written, value in entries.items():
        name = _key(written).removeprefix("/**/").removeprefix("/")
        if name in arguments or name in sections:
            raise PavError(f"{path} gives {name} twice", "Keep one")
        if name in NODES and isinstance(value, Mapping | None):
            sections[name] = _section(value or {}, f"{path}: {name}")
        elif name in NODES or isinstance(value, Mapping):
            raise PavError(
                f"{path}: {written!r} is no node's section",
                f"Indent parameters under one of {', '.join(NODES)}",
            )
        elif name not in LaunchArguments.model_fields or name == "params":
            hint = nearest(name, LaunchArguments.model_fields.keys() - {"params"})
            raise PavError(
                f"{path}: {written!r} is no launch argument (nearest: {hint!r})",
                "Indent a node's parameter under the node's name",
            )
        elif value is None:
            raise PavError(f"{path}: {name} has no value", "Give one, or remove the line")
        else:
            arguments[name] = value
    return arguments, sections


def _section(values: Mapping[Any, Any], where: str) -> Parameters:
    parameters: Parameters = {}
    for name, value in _flatten(values):
        name = name.removeprefix("ros__parameters.")
        if name in DriverSettings.model_fields:
            raise PavError(f"{where}: {name} concerns every node", "Give it as a launch argument, unindented")
        if value is None:
            raise PavError(f"{where}: {name} has no value", "Give one, or remove the line")
        if name in parameters:
            raise PavError(f"{where}: {name} is given twice", "Keep one")
        parameters[name] = value
    return parameters


def _flatten(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{_key(name)}.")
        else:
            yield prefix + _key(name), value


def _key(written: object) -> str:
    return str(written).strip().lower().replace("-", "_")
