"""What the executor says of itself, and what its settings leave open."""

from collections.abc import Iterator

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, passed, warning
from pav_msgs.msg import ExecutorStatus
from pav_ros.common.rig import Rig
from pav_ros.executor.deployed import EXECUTOR
from pav_ros.executor.settings import ExecutorSettings

_NOT_REPEATED = ("goal", "workspace")
"""Parts of the diagnostics: the last goal's fault bars no other, and the workspace has its own check."""


class ExecutorSurvey:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._parts: dict[str, DiagnosticStatus] = {}
        rig.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    @property
    def loading(self) -> str:
        """A sentence, or nothing if no executor is loading."""
        status = self._rig.executor
        if status is None or status.state != ExecutorStatus.LOADING or self._rig.has_executor:
            return ""
        return f"The executor ({status.process}) is loading {status.loading}"

    @property
    def has_reported(self) -> bool:
        """Also true if there is no executor to wait for."""
        return bool(self._parts) or not self._rig.has_executor

    def check(self, settings: ExecutorSettings, *, running: bool) -> Iterator[Finding]:
        if not running:
            raise PavError(
                "No executor is running, so the other checks use doctor's own parameters",
                "Start the launch file, with the ROS_DOMAIN_ID of this terminal; "
                "if it ends, read its last line",
            )
        robot = f"simulated {settings.robot}" if settings.simulated else settings.robot
        baseline = f", baseline {settings.baseline}" if settings.baseline else ""
        yield passed(f"{robot}, task {settings.task!r}, speed scale {settings.speed_scale:g}{baseline}")
        if settings.dry_run:
            yield warning(
                "This is a dry run, in which nothing moves", "Launch without dry_run:=true to record"
            )
        for status in self._parts.values():
            if status.level != DiagnosticStatus.OK:
                yield Finding("FAIL", f"It would refuse a goal: {status.message}")

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            node, _, part = status.name.partition(": ")
            if node == EXECUTOR and part not in _NOT_REPEATED:
                self._parts[part] = status


def check_workspace(settings: ExecutorSettings) -> Iterator[Finding]:
    settings.require_table()
    if (height := settings.safety.workspace.table_height) == "none":
        yield passed("there is no table")
    elif height != "unset":
        yield passed(f"the fingertips stay above {height:g} m")
    elif not settings.simulated:
        yield warning("table_height is not set", "State it before you launch without dry_run")
