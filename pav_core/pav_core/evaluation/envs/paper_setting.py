"""The paper's simulated settings, as defaults for `pav collect`, `eval` and `tune`.

The paper gives the 150 rollouts a task only for `libero_pi05_h50`.
"""

from pathlib import Path
from typing import Literal

from pydantic import Field

from pav_core.policies.base import PolicyInfo
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings, load_settings

SHIPPED_SETTINGS = {
    path.stem: path for path in sorted(Path(__file__).with_name("paper_settings").glob("*.yaml"))
}


class PaperSetting(Settings):
    version: Literal[1] = Field(1, description="of this file format")
    tasks: tuple[str, ...] = Field(min_length=1, description="tasks or suites")
    profile: str = Field(description="the policy's profile")
    chunk_length: int = Field(ge=1, description="steps that the policy must propose")
    rollouts: int = Field(ge=1, description="episodes a task that `pav collect` records")
    rollout_selector: str = Field(description="the selector that it records them with")
    trials: int = Field(ge=1, description="episodes a task and selector in `pav eval` and `pav tune`")
    selectors: tuple[str, ...] = Field(min_length=1, description="those that `pav eval` compares")

    def check_policy(self, policy: PolicyInfo) -> None:
        if policy.chunk_length not in (0, self.chunk_length):
            raise PavError(
                f"The setting is for chunks of {self.chunk_length} actions, "
                f"but {policy.name} proposes {policy.chunk_length}",
                "Serve the checkpoint of that setting, or choose another setting",
            )


def load_setting(name: str) -> PaperSetting:
    """A shipped setting by its name, or a file by its path."""
    path = SHIPPED_SETTINGS.get(name.strip().lower(), Path(name).expanduser())
    if not path.exists():
        raise PavError(
            f"Setting {name!r} is neither a file nor one of the paper's",
            f"Choose from {', '.join(SHIPPED_SETTINGS)}",
        )
    return load_settings(PaperSetting, path)
