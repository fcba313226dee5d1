"""The bridge for a Franka driver, which adds the robot's mode, the Franka Hand and recovery on request."""

from time import monotonic
from typing import Any

from pav_core.records.errors import PavError
from pav_ros.bridge.node import STATUS_PERIOD, Bridge, BridgeSettings
from pav_ros.common.profiles import Mode
from pav_ros.common.running import run_node
from pav_ros.franka_bridge.gripper import Gripper, GripperSettings
from pav_ros.franka_bridge.recovery import ForkRecovery, OfficialRecovery, wait
from pav_ros.franka_bridge.watch import Watch

_RESUME_TIMEOUT = 5.0


class FrankaBridgeSettings(GripperSettings, BridgeSettings):
    """Drives the gripper, reports whether the robot is ready, and recovers it on request."""


class FrankaBridge(Bridge):
    _watch: Watch

    def __init__(self) -> None:
        super().__init__("franka_bridge", FrankaBridgeSettings)
        profile = self._profile
        self._recovery = (
            OfficialRecovery(self, profile) if profile.official else ForkRecovery(self, profile, self._watch)
        )
        self._recovering = False

    def _connect(self, settings: Any) -> tuple[Watch, Gripper]:
        return Watch(self, self._profile, settings.max_state_age), Gripper(self, self._profile, settings)

    def _fault(self) -> PavError | None:
        if self._recovering and not self._control_fault():
            return PavError("The robot is being recovered", "Wait for it")
        return super()._fault()

    def _control_fault(self) -> PavError | None:
        watch = self._watch
        # A reflex also stops the controllers. They are named only while the robot itself reports no error.
        if watch.mode in (Mode.MOVE, Mode.IDLE) and (fault := self._controllers.fault()):
            return watch.stopped() if watch.has_paused else fault
        return watch.fault()

    async def _recover(self) -> str:
        while self._watch.has_paused and not self._control_fault():  # It resumes, or soon counts as stopped.
            await wait(self, STATUS_PERIOD)
        if (fault := self._control_fault()) is None:
            return "The arm is under control; there is nothing to recover from"
        is_stopped = self._watch.has_paused or self._watch.mode in (None, Mode.IDLE, Mode.REFLEX)
        if not is_stopped or (self._controllers.rivals and not self._watch.has_paused):
            raise fault  # PAV never takes the arm from another controller.
        self._recovering = True
        try:
            await self._recovery.run()
            self._controllers.forget()
            deadline = monotonic() + _RESUME_TIMEOUT
            while fault := self._control_fault():
                if monotonic() > deadline:
                    raise fault
                await wait(self, STATUS_PERIOD)
        finally:
            self._recovering = False
        return "Recovered: the arm holds where it is until the next goal"


def main() -> int:
    return run_node(FrankaBridge)
