"""What the large flow-matching policies share, whatever their framework."""

import hashlib
import logging
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from pav_core.policies.backend import Backend, GuideOption, Options, PinsOption
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.proposal import Signal
from pav_core.serving.guidance import Decode, Pull, pull_towards

logger = logging.getLogger(__name__)


class PrefixDone(Exception):
    """Ends a framework's inference before it denoises, when only the context is wanted."""


class Denoiser(Protocol):
    """What goes on from the last pass of a backend."""

    decode: Decode

    def denoise_again(self, noise: Floats, pull: Pull | None = None) -> Floats: ...


class FlowBackend(Backend):
    denoiser: Denoiser | None = None
    """Without one, each further chunk costs a whole pass, and none is guided or pinned."""
    guide: GuideOption | None = None
    """For `forward` to follow."""
    noise_shape: tuple[int, int]
    """(H, the model's padded action width)."""

    @abstractmethod
    def forward(self, request: Message, noise: Floats | None, signals: Collection[Signal]) -> Message:
        """One pass: `context`, and given `noise`, `actions` and those of `signals` that the model has."""

    def infer(self, request: Message, options: Options) -> Message:
        if options.context_only:
            return self.forward(request, None, ())
        # Drawn here, a seed means the same noise in every framework and on every device.
        rng = np.random.default_rng(options.seed)
        noise, *further = rng.standard_normal((1 + options.samples, *self.noise_shape), dtype=np.float32)
        self.guide = options.guide if self.denoiser else None
        try:
            reply = self.forward(request, noise, options.signals)
        finally:
            self.guide = None
        if further:
            reply["samples"] = np.array([self._sample(request, other) for other in further])
        if options.pins and self.denoiser:
            reply["pinned"] = self._pinned(self.denoiser, options.pins, rng)
        return reply

    def _sample(self, request: Message, noise: Floats) -> Floats:
        if self.denoiser:
            return self.denoiser.denoise_again(noise)
        return np.asarray(self.forward(request, noise, ())["actions"])

    def _pinned(self, denoiser: Denoiser, pins: PinsOption, rng: np.random.Generator) -> Floats:
        pulls = [pull_towards(pins.actions, held, denoiser.decode, self.noise_shape) for held in pins.held]
        noises = rng.standard_normal((len(pulls), *self.noise_shape), dtype=np.float32)
        return np.array(list(map(denoiser.denoise_again, noises, pulls)))


def fingerprint(paths: Iterable[Path]) -> str:
    """A hash of the content of these files and folders, which is the same wherever they lie."""
    digest = hashlib.sha256()
    for path in paths:
        for name in sorted(filter(Path.is_file, [path, *path.rglob("*")])):
            with name.open("rb") as file:
                while block := file.read(2**22):
                    digest.update(block)
    return digest.hexdigest()[:16]


def warn_without_gpu(has_gpu: bool) -> None:
    if not has_gpu:
        logger.warning("No GPU was found, so the policy runs on the CPU, which can take minutes a query")


@contextmanager
def loading(checkpoint: object, remedy: str) -> Iterator[None]:
    """Tell in one line whatever a framework raises over a checkpoint."""
    try:
        yield
    except PavError:
        raise
    except ImportError as error:  # LeRobot's message names the extra.
        raise PavError(f"Cannot load {checkpoint}: {error!s:.400}", "Install what is missing") from error
    except Exception as error:
        raise PavError(f"Cannot load {checkpoint}: {type(error).__name__}: {error!s:.400}", remedy) from error
