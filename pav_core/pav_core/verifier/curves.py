"""Training curves for TensorBoard."""

from pathlib import Path

from pav_core.records.errors import PavError
from pav_core.verifier.training import EpochListener


def tensorboard_curves(folder: Path) -> EpochListener:
    """A listener for `train` that adds each epoch's losses to the curves in `folder`."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise PavError("TensorBoard is not installed", "Run `pip install 'pav_core[tensorboard]'`") from None
    writer = SummaryWriter(folder)

    def write(epoch: int, losses: dict[str, float]) -> None:
        for name, loss in losses.items():
            writer.add_scalar(f"loss/{name}", loss, epoch)
        writer.flush()

    return write
