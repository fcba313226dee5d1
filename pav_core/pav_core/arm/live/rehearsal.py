"""What an episode would do first, with nothing sent: a real query, whose chunk is checked and scored."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pav_core.arm.episode import check_action_rate
from pav_core.arm.live.request import Request
from pav_core.arm.motion.safety import Safety
from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import make_selector, open_verifier, parse_spec, verdict_line
from pav_core.policies.base import Policy
from pav_core.policies.contexts import source_for, with_context
from pav_core.records.episode import EpisodeInfo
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
        safety.check_chunk(actions, observation.state)
        if seconds > max_age:
            raise PavError(
                f"A reply takes {seconds:.1f} s, and one older than {max_age:g} s is not executed",
                "Use a faster server or link, or raise max_observation_age",
            )
        self.observation = observation
        yield passed(f"{len(actions)} actions in {seconds * 1e3:.0f} ms, within the safety limits")

    def check_verifier(self, folder: Path | None) -> Iterator[Finding]:
        """The one that the request's selector names, else that in `folder`, else the shipped one."""
        spec = parse_spec(self.request.selector)
        spec = spec if spec.name == "pav" else parse_spec("pav")
        try:
            verifier, point = open_verifier(spec, self.policy.info, folder)
        except PavError:
            if folder or "verifier" in spec.values:
                raise
            yield warning("There is none for this policy yet", "Record with `trials`, then train one")
            return
        selector = make_selector(str(spec), self.policy.info, folder)
        recipe = f"recipe {verifier.card.recipe}, {verifier.recipe.operating_point_name} {point:g}"
        yield passed(f"fits the policy; {recipe}{self._choice(selector)}")
        verdict = verdict_line(selector) or ""
        if verifier.card.verdict == "deploy":
            yield passed(verdict)
        else:
            yield warning(verdict, "Rely on it only once `trials selectors:=pav,fixed:N` says deploy")

    def _choice(self, selector: Selector) -> str:
        request, observation = self.request, self.observation
        selector.reset(np.random.default_rng(0))
        selector.start(
            EpisodeInfo("", request.task, request.instruction, "pav", request.max_steps, 0, "", "")
        )
        if observation is None:
            return ""
        policy = with_context(self.policy, source_for(self.policy.info, selector.needs))
        proposal = selector.consult(lambda needs: policy.propose(observation, needs=needs))
        horizon = selector.select(proposal, observation.state).horizon
        return f"; would now execute {horizon} of {len(proposal.actions)} actions"
