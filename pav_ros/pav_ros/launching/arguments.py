"""The launch arguments, and the parameter file that can hold them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, field_validator, model_validator

from pav_core.arm.motion.workspace import Workspace
from pav_core.records.errors import PavError
from pav_core.records.given import Given, flattened, key
from pav_core.records.observation import CAMERAS
from pav_core.records.settings import nearest, parse_settings, read_mapping
from pav_ros.common.cameras import CAMERAS_HELP
from pav_ros.common.profiles import DriverSettings

NODES = ("executor", "recorder", "monitor", "franka_sim", "franka_bridge", "bridge")
ROUTES = {
    "executor": {
        "task",
        "instruction",
        "policy",
        "policy_profile",
        "verifier",
        "selector",
        "baseline",
        "max_steps",
        "dry_run",
        "speed_scale",
        "safety.workspace.table_height",
        "cameras",
        *(f"{name}_camera" for name in CAMERAS),
    },
    "recorder": {"rollouts"},
    "franka_sim": {"seed", "judge"},
}
"""By node, the parameters that an argument sets. The argument has the last part of the name."""
_SIMULATED_ONLY = ("seed", "judge")
_REAL_ONLY = ("urdf", "driver_namespace", "controller", "gripper", "joint_prefix")
Parameters = dict[str, Any]


class LaunchArguments(DriverSettings):
    """What the launch files and `bringup` take as `name:=value`. An unset one leaves the node's default.

    A launch runs `executor`, `recorder`, `monitor` and `bridge` (`franka_bridge` on a Franka), and as the
    arguments ask `franka_sim`, `series` and `rviz2`. The end of any but `monitor` and `rviz2` ends all, as do
    Ctrl-C and the launcher's death; a running episode is saved as aborted. `bringup --describe` prints the
    graph.

    The parameter file holds arguments at its top level and each node's parameters under its name, with or
    without `ros__parameters`. Relative paths start at the working directory. An unknown name, a missing
    value, two values for one setting, and the section `/**` are refused. In a launch file that includes one
    of PAV's, an empty argument counts as unset, and a misspelt one cannot be noticed.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    params: str = Field(
        "", description="A YAML file of these arguments, and of parameters under each node's name"
    )
    task: str | None = Field(
        None, description="Any name, under which episodes are recorded; one of your own needs an instruction"
    )
    instruction: str | None = Field(None, description="What the policy is told, in goals that give none")
    policy: str | None = Field(
        None, description="A server's address as ws://HOST:PORT, or builtin. Only the simulator has a default"
    )
    policy_profile: str | None = Field(None, description="A shipped policy profile's name, or a file")
    verifier: str | None = Field(None, description="A verifier's folder")
    selector: str | None = Field(
        None, description="For goals that name none: learn, pav, random, fixed:N or a rival"
    )
    baseline: str | None = Field(
        None, description="fixed:N, the horizon that you run today. learn starts from it"
    )
    max_steps: int | None = Field(None, description="steps: the limit for goals that give none")
    dry_run: bool | None = Field(None, description="Query, score and show everything, and move nothing")
    speed_scale: float | None = Field(
        None,
        description="The share of the policy's speed at which the arm moves; by default 0.25 on a real arm",
    )
    table_height: float | str | None = Field(
        None,
        description="m above the arm's base: the least height of the fingertips, or none. "
        "A real arm does not move without it",
    )
    cameras: str | None = Field(None, description=CAMERAS_HELP)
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

    def parameters_for(self, node: str) -> Parameters:
        """Those that the given arguments set."""
        values = {name: getattr(self, _short_name(name)) for name in sorted(ROUTES.get(node, ()))}
        return {name: value for name, value in values.items() if value is not None}

    @field_validator("table_height", mode="before")
    @classmethod
    def _as_the_executor_reads_it(cls, given: object) -> object:
        return parse_settings(Workspace, {"table_height": given}, "Launch argument").table_height

    @model_validator(mode="after")
    def _suit_the_robot(self) -> "LaunchArguments":
        if self.robot != "sim" and self.episodes:
            raise ValueError("a real robot never moves without a goal, so episodes must be 0; use `trials`")
        for name in _REAL_ONLY if self.robot == "sim" else _SIMULATED_ONLY:
            if getattr(self, name) not in (None, ""):
                raise ValueError(f"{name} does not apply to robot:={self.robot}")
        return self


def read_arguments(words: list[str]) -> tuple[LaunchArguments, dict[str, Parameters]]:
    """The arguments, and the file's other parameters by node. `name:=value` words outrank the file."""
    typed = Given.of_words(words, _full_name)
    given, arguments = Given(), {_short_name(name) for name in typed.values}
    if "params" in typed.values:
        arguments |= _read_file(Path(typed.values["params"]).expanduser(), given)
    _keep_task_and_instruction_together(given.values, typed.values)
    given.outrank(typed)
    values = {name: given.values.pop(_full_name(name)) for name in arguments}
    sections: dict[str, Parameters] = {}
    for name, value in given.values.items():
        node, _, parameter = name.partition(".")
        sections.setdefault(node, {})[parameter] = value
    return parse_settings(LaunchArguments, values, "Launch argument"), sections


def _full_name(argument: str) -> str:
    """An argument and the parameter that it sets are one setting, and so have one name."""
    if argument not in LaunchArguments.model_fields:
        hint = nearest(argument, LaunchArguments.model_fields)
        raise PavError(
            f"{argument!r:.80} is no launch argument (nearest: {hint!r})",
            "Correct the name. Indent a node's parameter under the node's name, in the parameter file",
        )
    routes = (f"{node}.{name}" for node, names in ROUTES.items() for name in names)
    return next((route for route in routes if _short_name(route) == argument), argument)


def _short_name(name: str) -> str:
    return name.rpartition(".")[2]


def _keep_task_and_instruction_together(written: Parameters, typed: Parameters) -> None:
    task, instruction = _full_name("task"), _full_name("instruction")
    replaced = task in written and task in typed and str(written[task]) != typed[task]
    if replaced and instruction in written and instruction not in typed:
        raise PavError(
            f"The parameter file's instruction is for task {written[task]}, not {typed[task]}",
            "Give instruction:= as well",
        )


def _read_file(path: Path, given: Given) -> set[str]:
    """Add its settings to `given`, and return the names of the arguments among them.

    ROS would pass over a misspelt node name in silence, and with it every limit that was set there.
    """
    if not (entries := read_mapping(path)):
        raise PavError(f"The parameter file {path} is empty", "Write its settings, or leave out params")
    seen: set[str] = set()
    for written, value in entries.items():
        name = key(written).removeprefix("/**/").removeprefix("/")
        if name in seen:
            raise PavError(f"{path} gives {name} twice", "Keep one")
        seen.add(name)
        if name == "cameras" and isinstance(value, Mapping):
            pairs = ",".join(f"{camera}={topic or ''}" for camera, topic in value.items())
            given.add(_full_name(name), pairs, f"at the top of {path}")
        elif name in NODES and isinstance(value, Mapping | None):
            _read_section(name, value or {}, path, given)
        elif name in NODES or isinstance(value, Mapping):
            raise PavError(
                f"{path}: {written!r} is no node's section",
                f"Indent parameters under one of {', '.join(NODES)}",
            )
        elif name == "params":
            raise PavError(f"{path} names another parameter file", "Put all settings into one")
        else:
            given.add(_full_name(name), value, f"at the top of {path}")
    return seen - set(NODES)


def _read_section(node: str, values: Mapping[Any, Any], path: Path, given: Given) -> None:
    for name, value in flattened(values):
        name = name.removeprefix("ros__parameters.")
        if name in DriverSettings.model_fields:
            raise PavError(
                f"{path}: {node}: {name} concerns every node", "Give it as a launch argument, unindented"
            )
        if name == "simulated":
            raise PavError(f"{path}: {node}: simulated follows from robot:=sim", "Remove that line")
        given.add(f"{node}.{name}", value, f"under {node} in {path}")
