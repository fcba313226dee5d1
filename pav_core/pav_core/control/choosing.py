"""What the drivers and the comparisons ask of a selector's name."""

from contextlib import suppress
from pathlib import Path

from pav_core.control.selectors.base import Selector
from pav_core.control.selectors.registry import fixed_horizon, make_selector, parse_spec
from pav_core.control.selectors.spec import Spec
from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError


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
    """Any selector, `learn` included, which keeps its memory in the folder of bags `rollouts`."""
    parsed, options = parse_spec(spec), {"tolerance": tolerance, "max_queries": max_queries}
    if parsed.name != "learn":
        if unused := [name for name, value in options.items() if value is not None]:
            raise PavError(f"{unused[0]} is for the selector learn, not {spec}", "Leave it out")
        return make_selector(spec, policy, verifier, baseline=baseline, stride=stride)
    # Reading bags takes imports that the other selectors do without.
    from pav_core.control.learn.learner import Learner
    from pav_core.control.learn.selector import Learn
    from pav_core.control.learn.settings import parse_learn

    baseline, settings = parse_learn(parsed, baseline, **options)
    if rollouts is None:
        raise PavError("Selector learn has no folder for its bags", "Give one as `rollouts`")
    learner = Learner(rollouts, baseline, settings, verifier=verifier, chunk_length=policy.chunk_length)
    return Learn(learner, policy, stride, seed)


def for_comparison(spec: str) -> str:
    """`pav` runs the baseline after the verdict `keep`. To be measured, it must still run its verifier."""
    parsed = Spec.parse(spec)
    if parsed.name != "pav" or "force" in parsed.values:
        return spec
    return str(Spec("pav", {**parsed.values, "force": "true"}))


def plain_horizon(selector: str) -> int:
    """N for any way to write `fixed:N`, and 0 for every other selector, a fixed horizon with a cut too."""
    with suppress(PavError):
        if Spec.parse(selector).name == "fixed":
            return fixed_horizon(selector)
    return 0
