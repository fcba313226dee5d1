"""Every constant of the anchored recipe. They are stored with each verifier."""

from pydantic import Field

from pav_core.records.limits import MAX_STRIDE
from pav_core.verifier.features import FeatureSettings
from pav_core.verifier.monitor.alarm import FALSE_ALARMS, MOST_FALSE_ALARMS
from pav_core.verifier.verdict import LEAST_SAVING, TOLERANCE


class AnchoredSettings(FeatureSettings):
    seed: int = Field(7, ge=0, lt=2**31, description="fixes the landmarks, folds and posterior draws")
    tolerance: float = Field(
        TOLERANCE, ge=0, le=0.2, description="chance of success that half of the queries are worth"
    )
    price: float = Field(
        0.0, ge=0, le=1, description="chance of success that one query is worth; 0 runs the baseline"
    )
    stride: int | None = Field(
        None, ge=1, le=MAX_STRIDE, description="steps in a block; by default it follows from the baseline"
    )
    extra_queries: float = Field(
        0.03, ge=0, le=1, description="share of queries that cuts may add without a disturbance; 0 for no cut"
    )
    false_alarms: float = Field(
        FALSE_ALARMS,
        ge=0,
        le=MOST_FALSE_ALARMS,
        description="share of successful episodes that may raise the alarm; 0 for no alarm",
    )

    # Sizes, which bound the time of a decision and the memory of training
    most_blocks: int = Field(20, ge=2, le=100, description="blocks of a chunk that a decision looks at")
    look_ahead: float = Field(12, ge=1, description="baselines that those blocks should cover")
    most_numbers: int = Field(
        16_000_000, ge=10_000, description="size of a task's training set, past which episodes are sampled"
    )

    # Scale of a chunk's motion
    least_spread: float = Field(
        0.1, ge=0, le=1, description="floor of an action column's spread, as a share of the median column's"
    )
    least_power: float = Field(0.3, ge=0, le=1, description="the same floor for its mean squared move")

    # Phase features
    direct: bool = Field(False, description="judge every block by the present scene, without predicting")
    end_lengths: tuple[float, float, float] = Field(
        (0.03, 0.15, 0.05),
        description="shares of an episode that are the very end, towards the end, and before a failure",
    )
    part_weights: tuple[float, float, float, float] = Field(
        (1.4, 0.5, 0.8, 0.4),
        description="weights of a block's last action, the moves around it, the first guess and the scene",
    )
    part_components: int = Field(16, ge=1, le=256, description="principal components of each of those")
    fitted_blocks: int = Field(20_000, ge=100, description="executed blocks that the block regression fits")
    least_alive: float = Field(0.05, gt=0, le=1, description="chance of outlasting the predicted end")
    sharp_quantile: float = Field(
        0.8, gt=0, lt=1, description="quantile of the blocks' largest steps by which a sharp change is judged"
    )
    error_quantile: float = Field(
        0.05, gt=0, lt=1, description="quantile of a predicted phase that shows the size of its errors"
    )

    # Plan revision
    revision_quantile: float = Field(
        0.95, gt=0.7, le=1, description="revisions above this quantile count alike"
    )
    least_revision: float = Field(
        1e-3, gt=0, lt=1, description="share of a chunk's usual motion below which a revision is rounding"
    )
    slow_plan_factor: float = Field(4, ge=1, description="a slow plan's revision counts up to this much more")
    full_revision: float = Field(
        0.5, ge=0, le=1, description="share of the highest predicted revision from which g is 1; 0 for g = 1"
    )
    most_noise: float = Field(
        0.3, ge=0, lt=1, description="share of the highest predicted revision that may be the policy's noise"
    )
    state_columns: int = Field(64, ge=0, description="columns of the state that the forest gets as they are")
    trees: int = Field(40, ge=5, le=500, description="trees of the forest that predicts the revision")
    tree_depth: int = Field(9, ge=1, le=20, description="most splits from a tree's root to a leaf")
    leaf_queries: int = Field(8, ge=1, description="fewest recorded queries in a leaf")
    most_failures: float = Field(
        0.15, ge=0, le=1, description="share of failed episodes above which small revisions are not trusted"
    )
    calm: float = Field(0.25, ge=0, le=1, description="g below which a prefix may pass the tried horizons")

    # Hazard model
    prior_medians: tuple[float, float, float, float, float] = Field(
        (0.2, 0.08, 0.2, 0.004, 0.04),
        description="log-odds that one unit of log age, age, displacement, calm age and queries costs",
    )
    prior_spreads: tuple[float, float, float, float, float] = Field(
        (1.0, 1.0, 1.0, 1.7, 1.5), description="standard deviations of the logarithms of those"
    )
    phase_odds: tuple[float, float, float, float] = Field(
        (3.0, 1.5, 0.5, 1.0),
        description="prior odds of anywhere, each end phase, each share of the way, and each plan feature",
    )
    phase_spread: float = Field(2.5, ge=0, description="standard deviation of the logarithms of those odds")
    level_prior: tuple[float, float] = Field(
        (0.5, 2.5), description="mean and standard deviation of the log-odds of success"
    )
    visit_prior: float = Field(
        0.25, gt=0, description="usual visits added to each episode's visit to a phase"
    )
    chains: int = Field(48, ge=2, le=1000, description="Markov chains of the posterior")
    sweeps: int = Field(60, ge=6, le=10_000, description="steps of each chain; the first third is dropped")

    # Which horizons may be chosen
    fewest_episodes: int = Field(20, ge=1, description="episodes needed to leave the baseline")
    fewest_tries: int = Field(8, ge=0, description="episodes that must have gone as far as a horizon")
    label_p_value: float = Field(0.03, gt=0, le=1, description="labels above this p-value count as noise")
    least_displacement: float = Field(
        0.5, ge=0, description="blocks of usual motion that a prefix shorter than the baseline must cover"
    )
    known_quantile: float = Field(
        0.99, gt=0, le=1, description="quantile of the recorded scenes' squared distances from a landmark"
    )
    unknown_scene: float = Field(
        3.0, ge=1, description="factor on that distance past which a scene is unknown"
    )

    # Recommended price
    lowest_price: float = Field(
        0.003, gt=0, le=1, description="least chance of success that a baseline episode's queries are worth"
    )
    prices: int = Field(21, ge=1, le=100, description="prices tried from there up to 1, at equal ratios")
    least_saving: float = Field(
        LEAST_SAVING, ge=0, le=1, description="share of the queries that a price must save, or gain success"
    )
    replayed_steps: int = Field(6000, ge=1, description="recorded steps along which each price is replayed")
    replay_error: float = Field(0.2, ge=0, description="standard deviation of a replay's mean staleness")
    risk: float = Field(
        0.125, gt=0, le=0.5, description="quantile of the forecast that must beat the baseline"
    )
