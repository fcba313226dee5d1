"""The launch arguments, and the parameters of the nodes and tools."""

from pav_core.records.settings import Settings
from pav_ros.bridge.node import BridgeSettings
from pav_ros.common.parameters import parameter_fields
from pav_ros.demo.program import DemoSettings
from pav_ros.doctor.program import DoctorSettings
from pav_ros.executor.settings import ExecutorSettings
from pav_ros.franka_bridge.node import FrankaBridgeSettings
from pav_ros.franka_sim.node import SimSettings
from pav_ros.launching.arguments import LaunchArguments
from pav_ros.monitor.node import MonitorSettings
from pav_ros.recorder.node import RecorderSettings
from pav_ros.reference.tables import about, document, settings_table
from pav_ros.replay.program import ReplaySettings
from pav_ros.send.program import SendSettings
from pav_ros.series.program import SeriesSettings
from pav_ros.stand_in.node import StandInSettings
from pav_ros.trials.program import TrialsSettings

MODELS: dict[str, type[Settings]] = {
    "Launch arguments": LaunchArguments,
    "executor": ExecutorSettings,
    "recorder": RecorderSettings,
    "monitor": MonitorSettings,
    "bridge": BridgeSettings,
    "franka_bridge": FrankaBridgeSettings,
    "franka_sim": SimSettings,
    "stand_in": StandInSettings,
    "doctor": DoctorSettings,
    "trials": TrialsSettings,
    "send": SendSettings,
    "replay": ReplaySettings,
    "demo": DemoSettings,
    "series": SeriesSettings,
}
_INTRODUCTION = """\
| To set | Write |
| --- | --- |
| a launch argument | `ros2 launch pav_ros franka.launch.py task:=place_cube speed_scale:=0.25` |
| any node's parameter, in a launch | `params:=FILE`, as in [fr3.yaml](../../pav_ros/config/fr3.yaml) |
| a parameter of a node that runs alone | `ros2 run pav_ros executor --ros-args -p speed_scale:=0.25` |
| a parameter of `doctor`, `trials`, `replay` or `demo` | `ros2 run pav_ros trials episodes:=20` |

Parameters are fixed at start-up. A value out of range is refused, and so is an unknown name, with the
nearest valid one. A dotted name is a nested key in a file."""


def page() -> str:
    blocks = [_INTRODUCTION]
    for title, kind in MODELS.items():
        inherited = dict(parameter_fields(ExecutorSettings)) if kind is DoctorSettings else {}
        blocks += [f"## {title}", about(kind), settings_table(kind, without=inherited)]
    return document("Launch arguments and parameters", *blocks)
