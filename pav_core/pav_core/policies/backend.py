"""A policy in its own terms, as it stands behind the websocket: a request in, a reply out.

The protocol is openpi's, so its clients work with `pav serve`. PAV adds one key, `pav`, and a client sends it
only to a server that has it in its metadata. A server of your own can do the same:

metadata  `pav` holds a `Card`, of which only `name` is required
request   `pav` holds `Options`
reply     `actions` (H, D) and `context` (C,); where asked for, `samples` and `pinned` (N, H, D),
          `estimates` (L, H, D) and `attention` (H, H); for `context_only`, the context alone
"""

from abc import ABC, abstractmethod
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator

from pav_core.policies.wire import Message
from pav_core.records.framing import OPENPI_FRAMING, Framing
from pav_core.records.limits import MAX_ACTION_DIM, MAX_CHUNK_LENGTH
from pav_core.records.proposal import Signal
from pav_core.records.settings import Settings

MAX_SAMPLES = 64
MAX_HISTORY = 16
GUIDED = "guided"
"""Among a card's signals: the backend follows `Options.guide`."""

_Chunk = Annotated[
    list[Annotated[list[float], Field(min_length=1, max_length=MAX_ACTION_DIM)]],
    Field(min_length=1, max_length=MAX_CHUNK_LENGTH),
]


class Card(BaseModel):
    """What a backend says of itself: the `pav` entry of the server's metadata."""

    # A later release may add entries and signals, which this one passes over.
    model_config = ConfigDict(frozen=True, extra="ignore")

    name: str = Field(max_length=200)
    fingerprint: str = Field("", max_length=200)
    signals: tuple[str, ...] = ()
    context_dim: int = Field(0, ge=0)
    chunk_length: int = Field(0, ge=0)
    profile: dict[str, object] = Field(default_factory=dict)
    """The profile for clients that name none."""
    state_dim: int = Field(0, ge=0)
    framing: Framing = OPENPI_FRAMING
    history: int = Field(0, ge=0, le=MAX_HISTORY)
    """Requests that it wants in `Options.earlier`."""


class GuideOption(Settings):
    """A `Guide` in the policy's own action space."""

    actions: _Chunk
    weights: list[Annotated[float, Field(ge=0, le=1)]]

    @model_validator(mode="after")
    def _fits(self) -> "GuideOption":
        if len(self.weights) != len(self.actions):
            raise ValueError(f"{len(self.weights)} weights for {len(self.actions)} actions")
        return self


class PinsOption(Settings):
    """`Pins` in the policy's own action space."""

    actions: _Chunk
    held: list[list[bool]] = Field(min_length=1, max_length=2 * MAX_CHUNK_LENGTH)

    @model_validator(mode="after")
    def _fits(self) -> "PinsOption":
        if any(len(row) != len(self.actions) for row in self.held):
            raise ValueError(f"each row of held needs a flag for each of the {len(self.actions)} actions")
        return self


class Options(Settings):
    """What is asked beside the observation: the `pav` entry of a request."""

    context_only: bool = False
    seed: int | None = Field(None, ge=0, lt=2**63)
    signals: tuple[Signal, ...] = ()
    samples: int = Field(0, ge=0, le=MAX_SAMPLES)
    guide: GuideOption | None = None
    pins: PinsOption | None = None
    earlier: tuple[Message, ...] = Field((), max_length=MAX_HISTORY)
    """The requests of the control steps just before, oldest first."""

    @property
    def chunks(self) -> int:
        return 1 + self.samples + (len(self.pins.held) if self.pins else 0)


class Backend(ABC):
    card: Card

    @abstractmethod
    def infer(self, request: Message, options: Options) -> Message:
        """`actions` in the policy's own space, `context`, and the signals asked for that it has."""

    def check_link(self) -> None:  # noqa: B027 (a model in this process has no link)
        """See `Policy.check_link`."""

    def abandon(self) -> None:  # noqa: B027 (a model in this process cannot be interrupted)
        """See `Policy.abandon`."""

    def close(self) -> None:  # noqa: B027
        """Release what the backend holds."""
