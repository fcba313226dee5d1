"""The learner as a selector, for the drivers that run one episode after another."""

from dataclasses import replace

from pav_core.control.learn.advice import Advice
from pav_core.control.learn.course import Draw
from pav_core.control.learn.learner import Learner
from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import fixed_horizon, make_selector
from pav_core.policies.base import PolicyInfo
from pav_core.records.arrays import Floats
from pav_core.records.episode import STRIDE, EpisodeInfo
from pav_core.records.proposal import Choice, Proposal


class Learn(Selector):
    """`assign` draws each episode's candidate. Asked to choose by itself, it is the baseline."""

    def __init__(self, learner: Learner, policy: PolicyInfo, stride: int | None, seed: int | None) -> None:
        self._learner, self._policy, self._seed = learner, policy, seed or 0
        self._baseline = make_selector(f"fixed:{learner.baseline}", policy, stride=stride)
        self.baseline, self.stride = learner.baseline, stride or STRIDE
        self._selectors: dict[object, Selector] = {}
        self._latest = {
            one.info.task: one.info
            for one in learner.index.episodes
            if one.info.assignment and one.info.policy_fingerprint == policy.fingerprint
        }
        """By task, an episode under the present conditions."""
        self._task = max(self._latest, key=self._last_run, default="")
        self.control_rate = self._latest[self._task].control_rate if self._latest else None
        if learner.given:
            learner.given[0].check_policy(policy)
            self.control_rate = learner.given[0].card.control_rate or self.control_rate

    def assign(self, info: EpisodeInfo) -> tuple[Selector, EpisodeInfo]:
        info = self._learner.stamp(info)
        if given := self._learner.given:
            given[0].card.check_episode(info)
            info = replace(info, context_source=given[0].card.context_source or info.context_source)
        self._task, self._latest[info.task] = info.task, info
        [draw] = self._learner.draw(info, [info.seed + (self._seed << 32)])
        selector, info = self._selector(draw).assign(info)
        return selector, replace(
            self._learner.stamp(info), assignment=draw.assignment, stride=selector.stride
        )

    def verdict(self, task: str = "") -> Advice:
        """On `task`, or on that of the latest episode."""
        if not (info := self._latest.get(task := task or self._task)):
            return self._learner.unbegun(task).advice()
        return self._learner.course(info).advice()

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        return self._baseline.select(proposal, state)

    def close(self) -> None:
        self._learner.close()

    def _selector(self, draw: Draw) -> Selector:
        if draw.spec == f"fixed:{self.baseline}":
            return self._baseline
        if draw.spec.startswith("fixed:"):
            return _AtMost(fixed_horizon(draw.spec), self.stride)
        if (key := (draw.spec, draw.verifier, draw.baseline)) not in self._selectors:
            self._selectors[key] = make_selector(
                draw.spec, self._policy, draw.verifier, baseline=draw.baseline, stride=self.stride
            )
        return self._selectors[key]

    def _last_run(self, task: str) -> int:
        return max(one.start_time for one in self._learner.index.episodes if one.info.task == task)


class _AtMost(Selector):
    """A fixed horizon that the user did not ask for, and that must therefore not refuse a shorter chunk."""

    def __init__(self, horizon: int, stride: int) -> None:
        self._horizon, self.stride = horizon, stride

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        return Choice(min(self._horizon, len(proposal.actions)))
