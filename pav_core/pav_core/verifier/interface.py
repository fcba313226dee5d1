"""The one interface of every recipe: `fit`, `choose`, `save` and `load`.

A recipe is a subclass of `Model` with one frozen class of settings, which is stored in the model's card. A
decision takes two calls, so that one pass over a query can be judged at many operating points:

    outputs = model.scorer()(context, chunk, state, task)
    choice = model.choose(outputs, model.card.stride, operating_point)
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from numpy.typing import ArrayLike, NDArray

from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.records.settings import Settings, parse_settings
from pav_core.verifier.card import Card, write_folder
from pav_core.verifier.monitor.dynamics import Blocks
from pav_core.verifier.monitor.monitor import Monitor

M = TypeVar("M", bound="Model")


class ScoreFunction(Protocol):
    def __call__(self, context: ArrayLike, chunk: ArrayLike, state: ArrayLike, task: str = "") -> Any:
        """From (C,), (H, A) and (S,) to the outputs that `Model.choose` takes.

        Raises ValueError for inputs of another shape, and for values that are not finite.
        """


@dataclass(frozen=True)
class TrainingRun:
    """What training needs beside the episodes and the settings."""

    baseline: int = 0
    """The fixed horizon that the user runs today; 0 if none is known."""
    folder: Path | None = None
    """For a cache, and for the state from which an interrupted run resumes."""
    device: str = "cpu"
    progress: bool = False
    tensorboard: Path | None = None
    blocks: Callable[[], Blocks | None] = lambda: None
    """The executed blocks, for the cut. Call it after the episodes have been read."""


@dataclass(frozen=True)
class Findings:
    """What only the recipe can tell `pav diagnose`."""

    lines: Sequence[str] = ()
    warnings: Sequence[str] = ()
    cosines: Mapping[str, float] = field(default_factory=dict)
    """Between predicted and observed latents, by the actions given."""


class Model(ABC):
    """A trained model of one recipe."""

    name: ClassVar[str]
    """The recipe's."""
    settings_type: ClassVar[type[Settings]]
    operating_point_name: ClassVar[str]
    """The setting that trades queries for success. Its field gives the range."""
    per_task: ClassVar[bool] = False
    """Whether each task gets a model of its own, with a cut and an alarm. That needs the task's baseline."""

    card: Card
    monitor: Monitor = Monitor()
    """What it has learnt for the cut and the alarm."""

    @classmethod
    @abstractmethod
    def fit(cls: type[M], records: Iterable[EpisodeRecord], settings: Any, run: TrainingRun) -> M:
        """Train on `records`, which are read once. The card holds the recommended operating point."""

    @abstractmethod
    def choose(self, outputs: Any, stride: int, operating_point: float) -> Choice:
        """The horizon for the scorer's `outputs` on one chunk, with its scores and its reason."""

    def save(self, folder: Path) -> None:
        write_folder(folder, self.card, self.weights())

    @classmethod
    @abstractmethod
    def load(cls: type[M], folder: Path, card: Card) -> M:
        """The model that `card` describes. It needs no torch."""

    @abstractmethod
    def weights(self) -> dict[str, NDArray[Any]]:
        """Every array that `load` needs, by name."""

    @abstractmethod
    def scorer(self, device: str = "cpu") -> ScoreFunction:
        """A function that is ready for chunks of the card's length. Call it from one thread at a time."""

    @abstractmethod
    def sweep(self, outputs: Sequence[Any]) -> Sequence[float]:
        """Up to 60 operating points, from cautious to bold, that span the horizons on these outputs.

        Without outputs, it gives about six points that usually do.
        """

    def promising_point(self, recommended: float) -> float:
        """The operating point around which further rollouts teach most."""
        return recommended

    def success_estimate(self, outputs: Any, steps: int) -> float | None:
        """The chance that the episode succeeds if the first `steps` actions run; None if it is unknown."""
        return None

    def findings(self, records: Iterable[EpisodeRecord]) -> Findings:
        return Findings()

    def with_settings(self: M, values: Mapping[str, object]) -> M:
        """The same model, with those settings changed that a selector may give beside the operating point."""
        if values:
            raise PavError(
                f"Selector pav has no setting {min(values)!r} with a verifier of recipe {self.name}",
                f"Write pav:{self.operating_point_name}=NUMBER,verifier=FOLDER, or leave either out. "
                "Its other settings are force, task, watch, false_alarms, stop and monitor",
            )
        return self

    def parse_operating_point(self, value: object) -> float:
        name = self.operating_point_name
        return float(getattr(parse_settings(self.settings_type, {name: value}, "The operating point"), name))
