"""The policy and the selectors of a running robot."""

from functools import lru_cache
from pathlib import Path

from pav_core.horizon.base import Selector
from pav_core.horizon.registry import make_selector
from pav_core.policies.base import Policy, PolicyInfo
from pav_core.policies.profile import load_profile
from pav_core.policies.registry import open_policy
from pav_core.records.errors import PavError
from pav_core.records.observation import CAMERAS


class Deployment:
    """Opens each on first use and keeps it, so that a policy server may start after the robot."""

    def __init__(self, policy: str, profile: str = "", verifier: str = "") -> None:
        """A profile or verifier that cannot be read is refused now. Empty means none."""
        self._spec = policy
        self._profile = profile
        self._folder = Path(verifier).expanduser() if verifier else None
        self._verifier = None
        self._policy: Policy | None = None
        self.selector = lru_cache(maxsize=16)(self._make_selector)
        if profile:
            load_profile(profile)
        if self._folder:
            from pav_core.verifier.checkpoint import load_verifier  # Loads torch.

            self._verifier = load_verifier(self._folder)

    @property
    def policy_info(self) -> PolicyInfo | None:
        """None until the policy has been opened."""
        return self._policy.info if self._policy else None

    @property
    def cameras(self) -> tuple[str, ...]:
        return self._policy.info.cameras if self._policy else CAMERAS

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

    def abandon(self) -> None:
        """End a pending query. May be called from any thread."""
        if self._policy:
            self._policy.abandon()

    def close(self) -> None:
        if self._policy:
            self._policy.close()

    def _make_selector(self, spec: str) -> Selector:
        return make_selector(spec, self.policy().info, self._folder)
