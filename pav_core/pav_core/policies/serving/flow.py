"""What the large flow-matching policies share, whatever their framework."""

import hashlib
import logging
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pav_core.policies.backend import Backend, Options
from pav_core.policies.wire import Message
from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.records.proposal import Signal

logger = logging.getLogger(__name__)


class PrefixDone(Exception):
    """Ends a framework's inference before it denoises, when only the context is wanted."""


class FlowBackend(Backend):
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
        reply = self.forward(request, noise, options.signals)
        if further:
            reply["samples"] = np.array([self.forward(request, other, ())["actions"] for other in further])
        return reply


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
    except Exception as error:
        raise PavError(f"Cannot load {checkpoint}: {type(error).__name__}: {error!s:.400}", remedy) from error
