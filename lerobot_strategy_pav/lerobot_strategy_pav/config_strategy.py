"""The `--strategy.*` options. LeRobot's `--help` shows the comment above each."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from lerobot.configs import parser
from lerobot.rollout import RolloutStrategyConfig


@RolloutStrategyConfig.register_subclass("pav")
@dataclass
class PavStrategyConfig(RolloutStrategyConfig):
    """Learns how many actions of each chunk to execute, from episodes that you label with one key."""

    supports_sim_robot: ClassVar[bool] = True

    # What picks the horizon: learn, fixed:N, or pav with --strategy.verifier.
    selector: str = "learn"
    # The horizon that you run today, as N or fixed:N. By default the policy's n_action_steps.
    baseline: str | None = None
    # The folder of recorded episodes. By default one under outputs/pav, named after the robot and the policy.
    rollouts: Path | None = None
    # A folder that `pav train` wrote.
    verifier: Path | None = None
    # The episodes to run now. The same command goes on where it stopped.
    num_episodes: int = 50
    # The loss of success that a rule with fewer queries may cost, as `pav learn --tolerance` takes it.
    tolerance: float | None = None
    # The most queries of the policy that an episode may take on average.
    max_queries: float | None = None
    # Fixes PAV's own draws.
    seed: int | None = None
    # After each label, move the robot back to where it stood when it was connected.
    reset_to_initial_position: bool = True

    def __post_init__(self) -> None:
        if not find_spec("pav_core"):
            raise SystemExit(
                "pav: pav_core is not installed. In PAV's repository, run: pip install ./pav_core"
            )
        if self.num_episodes < 1:
            raise SystemExit(f"pav: --strategy.num_episodes is {self.num_episodes}. Give 1 or more.")
        # Before LeRobot loads a model or calls a server. A config file is checked later, by the strategy.
        check_inference(parser.parse_arg("inference.type") or "sync")


def check_inference(kind: str) -> None:
    if kind != "sync":
        raise SystemExit(
            f"pav: --inference.type={kind} decides by itself when to query the policy, so PAV cannot choose "
            "the horizon. Leave out the --inference flags, and give a local policy with --policy.path."
        )
