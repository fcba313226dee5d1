"""The policy and the selectors of a running robot."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pav_core.arm.episode import check_action_rate
from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import make_selector, verdict_line
from pav_core.control.selectors.spec import parse_baseline
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.contexts import prepare_source
from pav_core.policies.profile import load_profile
from pav_core.policies.registry import open_policy
from pav_core.records.errors import ErrorCode, PavError, coded
from pav_core.records.observation import CAMERAS
from pav_core.verifier.checkpoint import load_verifier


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
        self.baseline = parse_baseline(baseline) if baseline else 0
        self._control_rate = control_rate
        self._spec = policy
        self._profile = profile
        self._folder = Path(verifier).expanduser() if verifier else None
        self._verifier = None
        self._policy: Policy | None = None
        self.selector = lru_cache(maxsize=16)(self._make_selector)
        if profile:
            load_profile(profile)
        if self._folder:
            self._verifier = load_verifier(self._folder)

    @property
    def policy_info(self) -> PolicyInfo | None:
        """None until the policy has been opened."""
        return self._policy.info if self._policy else None

    @property
    def cameras(self) -> tuple[str, ...]:
        return self._policy.info.cameras if self._policy else CAMERAS

    @coded(ErrorCode.POLICY_FAILED)
    def policy(self) -> Policy:
        if self._policy is None:
            self._policy = open_policy(self._spec, self._profile)
        return self._policy

    def check(self, selector: str, *, required: bool) -> PavError | None:
        """At start-up: raise what no later goal can get round, and return a fault that one can."""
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
                if self._policy and (line := verdict_line(self.selector(spec))):
                    return line
        card = self._verifier.card if self._verifier else None  # Its policy's server is not up yet.
        return f"Verdict: {card.verdict}. {card.verdict_reason}" if card and card.verdict else None

    def abandon(self) -> None:
        """End a pending query. May be called from any thread."""
        if self._policy:
            self._policy.abandon()

    def close(self) -> None:
        if self._policy:
            self._policy.close()

    @coded(ErrorCode.INVALID_GOAL)
    def _make_selector(self, spec: str) -> Selector:
        selector = make_selector(spec, self.policy().info, self._folder, baseline=self.baseline or None)
        prepare_source(selector.needs.context_source)
        return selector
