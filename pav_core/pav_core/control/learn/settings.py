"""What a user can tell `learn`."""

from pydantic import Field

from pav_core.control.selectors.spec import Spec, parse_baseline
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.verdict import TOLERANCE


class LearnSettings(Settings):
    tolerance: float = Field(
        default=TOLERANCE,
        ge=0,
        le=0.3,
        description="the loss of success, from 0 to 1, that a rule with fewer queries may bring; "
        "0.03 is 3 points",
    )
    max_queries: float | None = Field(
        default=None,
        ge=1,
        description="candidates with more mean queries an episode are left out; the baseline never is",
    )
    verifiers: bool = Field(
        default=True, description="whether it trains verifiers from its bags, beside trying fixed horizons"
    )


def parse_learn(spec: Spec, baseline: int | None, **options: object) -> tuple[int, LearnSettings]:
    """The baseline and settings of a `learn` spec. `options` that are not None are further settings."""
    values, given = dict(spec.values), {key: value for key, value in options.items() if value is not None}
    if twice := sorted(values.keys() & given.keys()):
        raise PavError(f"{twice[0]} is given twice: in the selector {spec}, and beside it", "Give it once")
    if (own := values.pop("baseline", None)) is not None:
        baseline = parse_baseline(f"fixed:{str(own).lower().removeprefix('fixed:')}")
    if not baseline:
        raise PavError("Selector learn has no baseline", "Give the horizon that you run today, as fixed:N")
    return baseline, parse_settings(LearnSettings, values | given, "Selector learn")


def learn_spec(settings: LearnSettings) -> str:
    return str(Spec("learn", settings.model_dump(exclude_defaults=True)))
