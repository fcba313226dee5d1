"""What the running executor is set to, so that no setting has to be typed a second time."""

from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python

from pav_core.records.given import nested
from pav_core.records.settings import parse_settings
from pav_ros.common.parameters import parameter_fields
from pav_ros.common.rig import Rig
from pav_ros.executor.settings import ExecutorSettings

EXECUTOR = "executor"


def executor_parameters(rig: Rig, names: list[str]) -> dict[str, Any]:
    client = rig.executor_client(GetParameters, f"/{EXECUTOR}/get_parameters")
    values = rig.call(client, GetParameters.Request(names=names)).values
    rig.node.destroy_client(client)
    return dict(zip(names, map(parameter_value_to_python, values), strict=True))


def executor_settings(rig: Rig) -> ExecutorSettings:
    values = executor_parameters(rig, [name for name, _ in parameter_fields(ExecutorSettings)])
    return parse_settings(ExecutorSettings, nested(values), "The executor's parameter")
