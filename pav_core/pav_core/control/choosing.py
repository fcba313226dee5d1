"""Opening a selector for a driver that runs one episode after another."""

from pathlib import Path

from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import make_selector
from pav_core.policies.base import PolicyInfo


def open_selector(
    spec: str,
    policy: PolicyInfo,
    verifier: Path | None = None,
    *,
    baseline: int | None = None,
    stride: int | None = None,
    rollouts: Path | None = None,
    seed: int | None = None,
    tolerance: float | None = None,
    max_queries: float | None = None,
) -> Selector:
    return make_selector(spec, policy, verifier, baseline=baseline, stride=stride)
