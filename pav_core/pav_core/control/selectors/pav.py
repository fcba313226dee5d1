"""A verifier as a selector: each task runs its own rule."""

from dataclasses import replace
from typing import NamedTuple

from pydantic import Field

from pav_core.control.selectors.base import Selector
from pav_core.policies.base import PolicyInfo
from pav_core.policies.contexts import prepare_source
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice, Needs, Proposal
from pav_core.records.settings import Settings
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.verdict import Verdict

_NO_VERDICT = "The verifier has no verdict: nothing shows that it is as good as a fixed horizon."


class PavSettings(Settings):
    force: bool = Field(False, description="run the model even where its verdict is keep fixed:N")


class Running(NamedTuple):
    """What runs in one task: a fixed horizon with its reason, or a model at an operating point."""

    baseline: int
    horizon: int = 0
    reason: str = ""
    model: str = ""
    operating_point: float = 0.0


class PavSelector(Selector):
    """Runs each task's rule. A task that the verifier does not know runs the baseline."""

    def __init__(
        self,
        verifier: TrainedVerifier,
        policy: PolicyInfo,
        operating_point: float | None = None,
        *,
        device: str = "cpu",
        force: bool = False,
        task: str | None = None,
        baseline: int | None = None,
        guides: bool = False,
    ) -> None:
        """`operating_point` replaces the stored ones, and implies `force`. `baseline` is the user's.

        If it `guides` exploration, a model that stays at its baseline runs at its most promising point.
        """
        verifier.check_policy(policy)
        self.verifier, self.card = verifier, verifier.card
        self.control_rate = self.card.control_rate or None
        self._point, self._force = operating_point, force or operating_point is not None
        self.borrowed_task, self._baseline, self._guides = task, baseline or 0, guides
        if task is not None and not self.card.rule(task):
            raise PavError(f"The verifier has no task {task!r}", f"Choose from {', '.join(self.card.tasks)}")
        for model in verifier.models.values() if operating_point is not None else ():
            model.parse_operating_point(operating_point)
        if verifier.models:
            self.needs = Needs(frozenset({"context"}), context_source=self.card.context_source)
            prepare_source(self.card.context_source)
        self._scorers = {name: model.scorer(device) for name, model in verifier.models.items()}
        tasks = list(self.card.tasks) or [""]
        self._enter(next((one for one in tasks if self.card.rule(one).baseline == baseline), tasks[0]))  # type: ignore[union-attr]

    def running_in(self, task: str) -> Running:
        if not (rule := self.card.rule(self.borrowed_task or task)):
            baselines = (
                {self._baseline} if self._baseline else {one.baseline for one in self.card.tasks.values()}
            )
            if len(baselines) > 1 or not (baseline := min(baselines)):
                raise PavError(
                    f"The verifier does not know the task {task!r}, and has no one baseline to run instead",
                    f"Name one of {', '.join(self.card.tasks):.200} as the task, or give the baseline",
                )
            return Running(
                baseline, baseline, f"The verifier does not know the task {task!r}, so the baseline runs."
            )
        if rule.kept_horizon and not self._force:
            return Running(rule.baseline, rule.kept_horizon, f"The verdict on this task is {rule.verdict}.")
        if rule.horizon:
            return Running(rule.baseline, rule.horizon, f"This task's rule is fixed:{rule.horizon}.")
        point = rule.operating_point if self._point is None else self._point
        if self._guides and self._point is None:
            point = self.verifier.models[rule.model].promising_point(point)
        return Running(rule.baseline, model=rule.model, operating_point=point)

    def assign(self, info: EpisodeInfo) -> tuple[Selector, EpisodeInfo]:
        self._enter(info.task)
        return self, replace(info, stride=self.stride, baseline=info.baseline or self.running.baseline)

    def start(self, info: EpisodeInfo) -> None:
        self.card.check_episode(info)
        self._enter(info.task)

    def select(self, proposal: Proposal, state: Floats) -> Choice:
        running, length = self.running, len(proposal.actions)
        if running.horizon:
            return Choice(min(running.horizon, length), reason=running.reason)
        try:
            if proposal.context is None:
                raise ValueError("it has no context")
            outputs = self._scorers[running.model](proposal.context, proposal.actions, state, self.task)
            choice = self.verifier.models[running.model].choose(outputs, self.stride, running.operating_point)
        except ValueError as error:
            raise PavError(
                f"The verifier cannot score the policy's reply: {error}",
                "Check that this is the policy that the verifier was trained for",
            ) from None
        return choice if choice.horizon <= length else replace(choice, horizon=length)

    def verdict(self, task: str = "") -> str:
        if not (task := self.borrowed_task or task):
            answer, reason = self.card.verdict, self.card.verdict_reason
        elif rule := self.card.rule(task):
            answer, reason = rule.verdict, rule.reason
        else:
            return f"The verifier does not know the task {task!r}, so the baseline runs."
        return str(Verdict(answer, reason)) if answer else _NO_VERDICT

    def _enter(self, task: str) -> None:
        running = self.running_in(task)
        if self._baseline and running.baseline not in (0, self._baseline):
            raise PavError(
                f"The verifier's baseline is fixed:{running.baseline}, not fixed:{self._baseline}",
                "Leave the baseline out, or train again with this one",
            )
        self.task, self.running = self.borrowed_task or task, running
        self.stride = (self.card if running.horizon else self.verifier.models[running.model].card).stride
