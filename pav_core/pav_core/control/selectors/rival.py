"""What the selectors without a verifier share."""

from typing import ClassVar, Generic

from pav_core.control.selectors.base import Selector
from pav_core.records.settings import S


class Rival(Selector, Generic[S]):
    settings_type: type[S]
    grid: ClassVar[tuple[str, ...]]
    """The six specs that `pav tune` tries, as many as a verifier has operating points.

    They span short to long horizons with the built-in policy, for which the defaults are chosen too.
    """
    reads_joint_targets: ClassVar[bool] = False
    """Whether it needs actions that are an arm's joint targets, with the gripper last."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @classmethod
    def main_key(cls) -> str:
        """The setting that a spec may give without its key."""
        return next(iter(cls.settings_type.model_fields))

    def check_chunk_length(self, length: int) -> None:
        """Refuse settings that a policy with chunks of `length` actions cannot serve."""
