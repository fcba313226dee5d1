"""The policy and the selectors of a running robot."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pav_core.arm.actuator import check_action_rate
from pav_core.control.choosing import open_selector
from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.spec import Spec, parse_baseline
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.contexts import prepare_source
from pav_core.policies.profile import load_profile
from pav_core.policies.registry import open_policy
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import ErrorCode, PavError, coded
from pav_core.records.observation import CAMERAS
from pav_core.verifier.checkpoint import load_verifier

_SELECTORS_KEPT = 16


@coded(ErrorCode.INVALID_GOAL)
def learns(selector: str) -> bool:
    """Whether this is the selector `learn`, which needs a baseline and the recorder's folder."""
    return Spec.parse(selector).name == "learn"


class Deployment:
    """Opens each on first use and keeps it, so that a policy server may start after the robot."""

    def __init__(
        self,
        policy: str,
        profile: str = "",
        verifier: str = "",
        *,
        baseline: str = "",
        control_rate: float = 0.0,
    ) -> None:
        """A profile, verifier or baseline that cannot be read is refused now. Empty means none."""
        if not policy.strip():
            raise PavError(
                "No policy is named, and a real arm has no default",
                "Give policy:=ws://HOST:PORT. policy:=builtin runs the simulator's small policy, "
                "which knows only the simulator's scenes",
            )
        self.baseline = parse_baseline(baseline) if baseline else 0
        self._control_rate = control_rate
        self._spec = policy
        self._profile = profile
        self._folder = Path(verifier).expanduser() if verifier else None
        self._verifier = None
        self._policy: Policy | None = None
        self._selectors: dict[tuple[str, Path | None], Selector] = {}
        self._learning: tuple[Selector, str] | None = None
        """The selector and task of the latest episode, if that ran `learn`."""
        self._cameras = tuple(load_profile(profile).camera_keys) if profile else CAMERAS
        if self._folder:
            self._verifier = load_verifier(self._folder)

    @property
    def policy_info(self) -> PolicyInfo | None:
        """None until the policy has been opened."""
        return self._policy.info if self._policy else None

    @property
    def cameras(self) -> tuple[str, ...]:
        return self._policy.info.cameras if self._policy else self._cameras

    @coded(ErrorCode.POLICY_FAILED)
    def policy(self) -> Policy:
        if self._policy is None:
            self._policy = open_policy(self._spec, self._profile)
        return self._policy

    def check(self, selector: str, *, required: bool) -> PavError | None:
        """At start-up: raise what no later goal can get round, and return a fault that one can."""
        if learns(selector):
            self._require_baseline(selector)
        try:
            policy = self.policy()
        except PavError as error:
            if not self._spec.strip().lower().startswith(("ws:", "wss:")):
                raise
            return error
        if self._control_rate:
            check_action_rate(policy.info, self._control_rate)
        if self._verifier:
            try:
                self._verifier.check_policy(policy.info)
            except PavError as error:
                raise PavError(f"{self._folder}: {error.cause}", error.remedy) from None
        if learns(selector):  # It is opened by the first goal, once the recorder has named its folder.
            return None
        try:
            self.selector(selector)
        except PavError as error:
            if required:
                raise
            return error
        return None

    def verdict(self, selector: str) -> str | None:
        """On the verifier that a goal with this selector would rely on, or else on the one that was named."""
        for spec in (selector, "pav")[: 2 if self._verifier else 1]:
            with suppress(PavError):
                if self._policy and not learns(spec) and (line := self.selector(spec).verdict()):
                    return line
        card = self._verifier.card if self._verifier else None  # Its policy's server is not up yet.
        return f"Verdict: {card.verdict}. {card.verdict_reason}" if card and card.verdict else None

    def abandon(self) -> None:
        """End a pending query. May be called from any thread."""
        if self._policy:
            self._policy.abandon()

    def close(self) -> None:
        while self._selectors:
            self._selectors.popitem()[1].close()
        if self._policy:
            self._policy.close()

    @coded(ErrorCode.INVALID_GOAL)
    def selector(self, spec: str, rollouts: Path | None = None) -> Selector:
        """`rollouts` is the recorder's folder, which only `learn` needs."""
        if (selector := self._selectors.pop((spec, rollouts), None)) is None:
            if learns(spec):
                self._require_baseline(spec)
            selector = open_selector(
                spec, self.policy().info, self._folder, baseline=self.baseline or None, rollouts=rollouts
            )
            prepare_source(selector.needs.context_source)
        self._selectors[spec, rollouts] = selector  # The one that was used longest ago comes first.
        if len(self._selectors) > _SELECTORS_KEPT:
            self._selectors.pop(next(iter(self._selectors))).close()
        return selector

    @coded(ErrorCode.INVALID_GOAL)
    def assign(self, opened: Selector, info: EpisodeInfo) -> tuple[Selector, EpisodeInfo]:
        """The selector that is to run an episode, and the info to record."""
        selector, assigned = opened.assign(info)
        prepare_source(selector.needs.context_source)
        self._learning = (opened, info.task) if learns(info.selector) else None
        return selector, assigned

    def tell_verdict(self, say: Callable[[str], object]) -> None:
        """If the latest episode ran `learn`, say what the bags now show on its task."""
        if self._learning:
            selector, task = self._learning
            try:
                say(f"{task}: {selector.verdict(task)}")
            except PavError as error:
                say(f"No verdict on {task}: {error}")

    def _require_baseline(self, spec: str) -> None:
        if not (self.baseline or "baseline" in Spec.parse(spec).values):
            raise PavError(
                "The selector learn needs a baseline",
                "Launch with baseline:=fixed:N, the horizon that you run today",
            )
