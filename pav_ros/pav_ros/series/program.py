"""Runs simulated episodes one after another, for the launch argument `episodes`."""

from collections import Counter

from pydantic import Field

from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.settings import Settings
from pav_msgs.action import ExecuteTask
from pav_ros.common.rig import Rig
from pav_ros.common.tool import run_tool


class SeriesSettings(Settings):
    """Runs the executor's default goal in one simulated scene after another."""

    episodes: int = Field(1, ge=1, description="How many episodes to run")
    seed: int = Field(0, ge=0, lt=2**31, description="The first scene's seed; each episode takes the next")


def run_series(rig: Rig, settings: SeriesSettings) -> int:
    rig.keep_to_simulator()
    rig.wait_until_ready()
    outcomes: Counter[str] = Counter()
    for number, seed in enumerate(range(settings.seed, settings.seed + settings.episodes), start=1):
        rig.reset_scene(seed)
        result = rig.run(ExecuteTask.Goal(seed=seed, initial_state_id=str(seed)))
        code = f" ({ErrorCode(result.error_code).name})" if result.error_code else ""
        if result.outcome == "aborted" and not result.steps:  # The next would fare no better.
            raise PavError(f"Episode {number} did not start{code}", result.reason)
        outcomes[result.outcome] += 1
        bag = rig.saved_bag(result.episode_id)
        print(
            f"Episode {number} of {settings.episodes}, scene {seed}: {result.outcome}{code} "
            f"after {result.steps} steps and {result.queries} queries. Bag: {bag}",
            flush=True,
        )
    print("Outcomes:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    return 1 if outcomes["aborted"] else 0


def main() -> int:
    return run_tool("series", SeriesSettings, run_series)
