"""Checks of the policy and the verifier: one real query, whose chunk is checked and scored but not sent."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from pav_core.execution.background import Worker
from pav_core.execution.deployment import Deployment
from pav_core.motion.safety import Safety
from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, passed, warning
from pav_core.records.observation import CAMERAS, Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal
from pav_core.robot.franka import ROBOTS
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
        self._answer: tuple[Observation, Proposal] | None = None

    def connect(self) -> tuple[str, ...]:
        """The cameras that the policy uses; all of them after a fault, which `check_policy` tells."""
        try:
            self._deployment = Deployment(self._settings.policy, self._settings.policy_profile)
            return self._await(self._deployment.policy).info.cameras
        except PavError as error:
            self._deployment, self._fault = None, error
            return CAMERAS

    def check_policy(self, sensors: SensorSurvey) -> Iterator[Finding]:
        if self._deployment is None:
            raise self._fault
        policy, settings = self._deployment.policy(), self._settings
        yield passed(f"{policy.info.name}, with actions as {policy.info.action_space}")
        has_context = "context" in policy.info.signals
        if not has_context:
            yield warning("It gives no context, which a verifier needs", "Serve it with `pav serve`")
        instruction = settings.default_request.completed(settings.default_request).instruction
        observation = self._rig.spin_until(lambda: sensors.observation(instruction, policy.info.cameras), 2)
        if observation is None:
            yield warning("It was not queried, for lack of fresh inputs", "Mend the cameras and joints first")
            return
        query = partial(
            policy.propose, observation, needs=Needs(frozenset({"context"})) if has_context else NO_NEEDS
        )
        self._await(query)  # The first may include compiling.
        asked = time.perf_counter()
        proposal = self._await(query)
        seconds = time.perf_counter() - asked
        Safety(ROBOTS[settings.robot], settings.safety).check_chunk(proposal.actions, observation.state)
        self._answer = observation, proposal
        yield passed(f"{len(proposal.actions)} actions in {seconds * 1e3:.0f} ms, within the safety limits")

    def check_verifier(self) -> Iterator[Finding]:
        from pav_core.horizon.pav import PavSelector  # Loads torch.
        from pav_core.horizon.registry import open_verifier, parse_spec

        if self._deployment is None:
            yield warning("Not checked, for lack of a policy", "Mend the policy first")
            return
        info, named = self._deployment.policy().info, self._settings.verifier
        spec = parse_spec(self._settings.selector)
        spec = spec if spec.name == "pav" else parse_spec("pav")
        try:
            verifier, point = self._await(partial(open_verifier, spec, info, Path(named) if named else None))
        except PavError:
            if named or "verifier" in spec.values:
                raise
            yield warning(
                "There is none for this policy yet", "Record with the selector random, then train one"
            )
            return
        selector = self._await(partial(PavSelector, verifier, info, point))
        text = f"fits the policy; recipe {verifier.card.recipe}"
        text += f", {verifier.recipe.operating_point_name} {point:g}"
        if self._answer:
            observation, proposal = self._answer
            horizon = selector.select(proposal, observation.state).horizon
            text += f"; would now execute {horizon} of {len(proposal.actions)} actions"
        yield passed(text)

    def close(self) -> None:
        if self._deployment:
            self._deployment.close()
        self._worker.close(seconds=2)

    def _await(self, call: Callable[[], T]) -> T:
        """On another thread, so that the inputs stay fresh and Ctrl-C works."""
        future = self._worker.submit(call)
        self._rig.wait(future.done, "the policy", SILENCE_DEADLINE)
        return future.result()
