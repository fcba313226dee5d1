"""What the training loop asks of a recipe's losses."""

from torch import Tensor, nn

from pav_core.rollouts.batch import Batch


class Objective(nn.Module):
    """Trains the network that it holds. Whatever else it holds is saved for resuming, and not deployed."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Unweighted scalar losses by name."""
        raise NotImplementedError

    def validation_losses(self, batch: Batch) -> Tensor:
        """(E,): each episode's share of the criterion whose lowest value marks the best epoch."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Called without gradients after each step of the optimiser."""
