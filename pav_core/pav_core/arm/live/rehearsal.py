"""What an episode would do first, with nothing sent: a real query, whose chunk is checked and scored."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pav_core.arm.actuator import check_action_rate
from pav_core.arm.live.request import Request
from pav_core.arm.motion.safety import Safety
from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import make_selector, open_verifier, parse_spec
from pav_core.control.selectors.spec import Spec
from pav_core.policies.base import Policy
from pav_core.policies.contexts import source_for, with_context
from pav_core.records.episode import STRIDE, EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.findings import Finding, passed, warning
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs


@dataclass
class Rehearsal:
    policy: Policy
    request: Request
    observation: Observation | None
    """None when the inputs are not fresh."""

    def check_policy(self, safety: Safety, control_rate: float, max_age: float) -> Iterator[Finding]:
        """`max_age` is the s within which a reply must follow its observation."""
        info, observation = self.policy.info, self.observation
        self.observation = None  # A verifier has no chunk to score unless all goes well.
        yield passed(f"{info.name}, with actions as {info.action_space}")
        check_action_rate(info, control_rate)
        if source := source_for(info):
            yield passed(f"It gives no context, so PAV builds one: {source}")
        if observation is None:
            yield warning("It was not queried, for lack of fresh inputs", "Mend the cameras and joints first")
            return
        needs = NO_NEEDS if source else Needs(frozenset({"context"}))
        self.policy.propose(observation, needs=needs)  # The first may include compiling.
        asked = time.perf_counter()
        actions = self.policy.propose(observation, needs=needs).actions
        seconds = time.perf_counter() - asked
        safe_steps = safety.check_chunk(actions, observation.state, STRIDE)
        if seconds > max_age:
            raise PavError(
                f"A reply takes {seconds:.1f} s, and one older than {max_age:g} s is not executed",
                "Use a faster server or link, or raise max_observation_age",
            )
        self.observation = observation
        yield passed(
            f"{len(actions)} actions in {seconds * 1e3:.0f} ms, {safe_steps} within the safety limits"
        )
        if safe_steps < len(actions):
            yield warning(
                f"Action {safe_steps + 1} passes a joint limit or the workspace, so no prefix reaches it",
                "Check the start pose and table_height",
            )

    def check_verifier(
        self, folder: Path | None, *, robot: str, control_rate: float, baseline: int
    ) -> Iterator[Finding]:
        """The one that the request's selector names, else that in `folder`, else the shipped one."""
        request, asked = self.request, parse_spec(self.request.selector)
        named = {key: value for key, value in asked.values.items() if key == "verifier"}
        spec = asked if asked.name == "pav" else Spec("pav", named)
        if not folder and asked.name != "pav" and not named:
            yield passed(f"none is named, and the selector {asked.name} needs none")
            return
        try:
            verifier = open_verifier(spec, self.policy.info, folder)[0]
        except PavError:
            if folder or named:
                raise
            yield warning("There is none for this policy yet", "Launch with selector:=learn")
            return
        opened = make_selector(str(spec), self.policy.info, folder, baseline=baseline or None)
        info = EpisodeInfo("", request.task, request.instruction, "pav", request.max_steps, 0, "", "")
        selector, info = opened.assign(replace(info, robot=robot, control_rate=control_rate))
        yield passed(f"fits the policy; recipe {verifier.card.recipe}{self._choice(selector, info)}")
        verdict = opened.verdict(request.task) or ""
        if verifier.card.verdict == "deploy":
            yield passed(verdict)
        else:
            yield warning(verdict, "Launch with selector:=learn, which measures it against the baseline")

    def _choice(self, selector: Selector, info: EpisodeInfo) -> str:
        selector.reset(np.random.default_rng(0))
        selector.start(info)
        if (observation := self.observation) is None:
            return ""
        policy = with_context(self.policy, source_for(self.policy.info, selector.needs))
        selector.notice(0, observation)
        proposal = selector.consult(lambda needs: policy.propose(observation, needs=needs))
        horizon = selector.select(proposal, observation.state).horizon
        return f"; would now execute {horizon} of {len(proposal.actions)} actions"
