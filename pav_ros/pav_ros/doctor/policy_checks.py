"""Checks of the policy and the verifier, on another thread so that inputs stay fresh and Ctrl-C works."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from pav_core.arm.live.deployment import Deployment
from pav_core.arm.live.rehearsal import Rehearsal
from pav_core.arm.motion.safety import Safety
from pav_core.control.background import Worker
from pav_core.control.selectors.spec import parse_baseline
from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, warning
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_ros.common.rig import SILENCE_DEADLINE, Rig
from pav_ros.doctor.sensor_checks import SensorSurvey
from pav_ros.executor.settings import ExecutorSettings

T = TypeVar("T")


class PolicySurvey:
    def __init__(self, rig: Rig, settings: ExecutorSettings) -> None:
        self._rig = rig
        self._settings = settings
        self._deployment: Deployment | None = None
        self._worker = Worker(on_done=lambda: None)
        self._rehearsal: Rehearsal | None = None

    @property
    def framing(self) -> Framing:
        return self._rehearsal.policy.info.framing if self._rehearsal else OPENPI_FRAMING

    def connect(self) -> tuple[str, ...]:
        """The policy's cameras, or its profile's after a fault, which `check_policy` tells."""
        settings = self._settings
        try:
            request = settings.default_request.completed(settings.default_request)
            self._deployment = Deployment(settings.policy, settings.policy_profile)
            self._rehearsal = Rehearsal(self._await(self._deployment.policy), request, None)
            return self._rehearsal.policy.info.cameras
        except PavError as error:
            self._fault = error
            return tuple(settings.camera_topics())

    def check_policy(self, sensors: SensorSurvey) -> Iterator[Finding]:
        if (rehearsal := self._rehearsal) is None:
            raise self._fault
        settings = self._settings
        look = partial(sensors.observation, rehearsal.request.instruction, rehearsal.policy.info.cameras)
        rehearsal.observation = self._rig.spin_until(look, 2)
        safety = Safety(sensors.robot, settings.safety)
        yield from self._each(
            rehearsal.check_policy(safety, settings.control_rate, settings.max_observation_age)
        )

    def check_verifier(self) -> Iterator[Finding]:
        if self._rehearsal is None:
            yield warning("Not checked, for lack of a policy", "Mend the policy first")
            return
        settings = self._settings
        check = self._rehearsal.check_verifier(
            Path(settings.verifier) if settings.verifier else None,
            robot=settings.robot,
            control_rate=settings.control_rate,
            baseline=parse_baseline(settings.baseline) if settings.baseline else 0,
        )
        yield from self._each(check)

    def close(self) -> None:
        if self._deployment:
            self._deployment.close()
        self._worker.close(seconds=2)

    def _each(self, check: Iterator[Finding]) -> Iterator[Finding]:
        while finding := self._await(lambda: next(check, None)):
            yield finding

    def _await(self, call: Callable[[], T]) -> T:
        future = self._worker.submit(call)
        self._rig.wait(future.done, "the policy", SILENCE_DEADLINE)
        return future.result()
