"""A policy in its own terms, as it stands behind the websocket: a request in, a reply out."""

from abc import ABC, abstractmethod

from pydantic import BaseModel, ConfigDict, Field

from pav_core.policies.wire import Message
from pav_core.records.proposal import Signal
from pav_core.records.settings import Settings

MAX_SAMPLES = 64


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


class Options(Settings):
    """What is asked beside the observation: the `pav` entry of a request."""

    context_only: bool = False
    seed: int | None = Field(None, ge=0, lt=2**63)
    signals: tuple[Signal, ...] = ()
    samples: int = Field(0, ge=0, le=MAX_SAMPLES)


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
