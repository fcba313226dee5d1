"""Training, as the paper's Appendix A.2 gives it."""

import logging
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pav_core.records.arrays import Indices
from pav_core.records.devices import find_device
from pav_core.records.errors import PavError
from pav_core.records.extras import needs_extra
from pav_core.verifier.card import Card
from pav_core.verifier.interface import TrainingRun
from pav_core.verifier.paper.batch import Batch
from pav_core.verifier.paper.losses import class_balanced_mean, losses, validation_losses
from pav_core.verifier.paper.network import Standardiser, Verifier
from pav_core.verifier.paper.rollout_set import RolloutSet
from pav_core.verifier.paper.run_state import RESUME_FILE, RunState, saving
from pav_core.verifier.paper.settings import PaperSettings
from pav_core.verifier.paper.split import Split, draw_epoch, split_episodes
from pav_core.verifier.usable import states_by_task

EpochListener = Callable[[int, dict[str, float]], None]
"""Takes the epoch, from 1, and its mean losses by name, `validation` among them."""

MAX_BATCH_BYTES = 4 * 2**30
_SMALLEST_DEVIATION = 1e-5
_STAND_IN_SPACING = 10
"""With no episode set aside for validation, one training episode in this many stands in."""
_log = logging.getLogger(__name__)


def train(
    rollouts: RolloutSet, settings: PaperSettings, run: TrainingRun, on_epoch: EpochListener | None = None
) -> tuple[Verifier, Card]:
    """The network of the best epoch, and its card. The same call resumes a run that was interrupted."""
    device = find_device(run.device)
    settings = _adapted(settings, rollouts)
    split = split_episodes(rollouts.infos, settings.validation_share, settings.test_share, settings.seed)
    _warn_of_weak_data(rollouts, split, settings)
    validation = split.validation if len(split.validation) else split.training[::_STAND_IN_SPACING]
    epochs = count_epochs(settings, len(split.training))
    sizes = rollouts.context_dim, rollouts.action_dim, rollouts.stride
    resume_file = run.folder / RESUME_FILE if run.folder else None

    with torch_threads(settings.threads), torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = Verifier.build(settings.architecture(*sizes))
        fit_statistics(network, rollouts.sweep(split.training))
        identity = f"{rollouts.digest()} {settings.model_dump_json()}"
        state = RunState(identity, network.to(device), make_optimiser(network, settings))
        state.resume(resume_file)
        bar = tqdm(
            desc="Training",
            total=epochs,
            initial=state.epoch,
            unit="epoch",
            disable=None if run.progress else True,
        )
        with bar, saving(state, resume_file) as epoch_finished:
            while state.epoch < epochs:
                state.epoch += 1
                batches = _epoch_batches(rollouts, split.training, settings, state.epoch)
                means = train_epoch(
                    network, state.optimiser, (batch.to(device) for batch in batches), settings
                )
                means["validation"] = _validate(network, rollouts, validation, settings, device)
                if not all(map(math.isfinite, means.values())):
                    raise PavError(
                        f"Training diverged in epoch {state.epoch}",
                        "Lower `learning_rate` or the losses' weights",
                    )
                if settings.keep == "last" or means["validation"] < state.best_loss:
                    state.best_epoch, state.best_loss = state.epoch, means["validation"]
                    state.best_weights = {name: value.clone() for name, value in network.state_dict().items()}
                is_last = state.epoch == epochs
                # A log file shows no bar, so it gets a line now and then.
                if (epoch_finished(is_last) or is_last) and run.progress and bar.disable:
                    print(f"Training: {state.epoch}/{epochs} epochs", file=sys.stderr, flush=True)
                bar.set_postfix(validation=means["validation"], best_epoch=state.best_epoch, refresh=False)
                bar.update()
                if on_epoch:
                    on_epoch(state.epoch, means)

    network.load_state_dict(state.best_weights)
    if resume_file:
        resume_file.unlink(missing_ok=True)
    return network.cpu(), Card(
        recipe="paper",
        settings=settings.model_dump(mode="json"),
        context_dim=rollouts.context_dim,
        action_dim=rollouts.action_dim,
        stride=rollouts.stride,
        chunk_length=rollouts.chunk_length,
        policy_fingerprint=max(info.policy_fingerprint for info in rollouts.infos),
        context_source=rollouts.infos[0].context_source,
        baseline=run.baseline or max(info.baseline for info in rollouts.infos),
        operating_point=settings.beta,
        epoch=state.best_epoch,
        validation_loss=state.best_loss,
        trained_on=states_by_task(rollouts.infos[index] for index in (*split.training, *split.validation)),
    )


def train_epoch(
    network: Verifier, optimiser: torch.optim.Optimizer, batches: Iterable[Batch], settings: PaperSettings
) -> dict[str, float]:
    """One step on each batch. Gives the mean of each loss NAME, before its weight `NAME_weight`."""
    history = defaultdict(list)
    for batch in batches:
        terms = losses(network, batch, settings)
        total = torch.stack(
            [getattr(settings, f"{name}_weight") * loss for name, loss in terms.items()]
        ).sum()
        optimiser.zero_grad()
        total.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(
            optimiser.param_groups[0]["params"], settings.gradient_norm, foreach=True
        )
        optimiser.step()
        for name, loss in terms.items():
            history[name].append(loss.detach())
    return {name: torch.stack(values).mean().item() for name, values in history.items()}


def make_optimiser(network: Verifier, settings: PaperSettings) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )


def count_epochs(settings: PaperSettings, episodes: int) -> int:
    updates = settings.updates or 400 + episodes // 3
    return settings.epochs or math.ceil(updates / math.ceil(episodes / settings.batch_episodes))


def fit_statistics(network: Verifier, batches: Iterable[Batch]) -> None:
    """Standardise by the contexts of all boundaries, and by each dimension of the proposed actions."""
    predictor = network.predictor
    sums: dict[Standardiser, Tensor] = {}
    for batch in batches:
        proposed = torch.arange(batch.chunks.shape[1]) < network.stride * batch.proposed[:, None]
        actions = predictor.actions(batch.chunks, batch.states)[proposed]
        for scale, rows in ((predictor.context_scale, batch.contexts), (predictor.action_scale, actions)):
            powers = [rows.double().pow(power).sum(dim=0) for power in (0, 1, 2)]
            sums[scale] = torch.stack(powers) + sums.get(scale, 0)
    for scale, (count, total, squares) in sums.items():
        deviation = (squares / count - (total / count).square()).clamp(min=0).sqrt()
        scale.mean.copy_(total / count)
        scale.deviation.copy_(torch.where(deviation < _SMALLEST_DEVIATION, 1, deviation))


def tensorboard_curves(folder: Path) -> EpochListener:
    """A listener that adds each epoch's losses to the curves in `folder`."""
    with needs_extra("tensorboard"):
        import tensorboard  # noqa: F401 (torch's own error for its absence names no module)
        from torch.utils.tensorboard import SummaryWriter
    writer = SummaryWriter(folder)

    def write(epoch: int, means: dict[str, float]) -> None:
        for name, loss in means.items():
            writer.add_scalar(f"loss/{name}", loss, epoch)
        writer.flush()

    return write


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _adapted(settings: PaperSettings, rollouts: RolloutSet) -> PaperSettings:
    """With the settings that follow from the episodes. Batches that would not fit in memory are refused."""
    if (needed := settings.batch_episodes * rollouts.episode_bytes) > MAX_BATCH_BYTES:
        fitting = MAX_BATCH_BYTES // rollouts.episode_bytes
        raise PavError(
            f"A batch of {settings.batch_episodes} episodes as large as the largest needs about "
            f"{needed / 2**30:.1f} GiB, and the limit is {MAX_BATCH_BYTES // 2**30}",
            f"Set `batch_episodes: {fitting}` in the file of --config"
            if fitting
            else "Record shorter episodes",
        )
    changes: dict[str, object] = {"tasks": tuple(rollouts.tasks) if settings.task_embedding else ()}
    if settings.action_offsets and not rollouts.joint_targets:
        _log.warning("These episodes' actions are not joint targets, so `action_offsets` is switched off.")
        changes["action_offsets"] = False
    return settings.model_copy(update=changes)


def _epoch_batches(
    rollouts: RolloutSet, episodes: Indices, settings: PaperSettings, epoch: int
) -> Iterator[Batch]:
    # The draws follow from the seed and the epoch alone, so a resumed run equals an unbroken one.
    rng = np.random.default_rng([settings.seed, epoch])
    drawn = draw_epoch(episodes, rollouts.success, settings.balance_outcomes, rng)
    for first in range(0, len(drawn), settings.batch_episodes):
        yield rollouts.batch(drawn[first : first + settings.batch_episodes])


@torch.no_grad()
def _validate(
    network: Verifier, rollouts: RolloutSet, episodes: Indices, settings: PaperSettings, device: torch.device
) -> float:
    each = torch.cat(
        [validation_losses(network, batch.to(device), settings) for batch in rollouts.sweep(episodes)]
    )
    if not settings.balance_outcomes:
        return each.mean().item()
    return class_balanced_mean(each.cpu(), torch.from_numpy(rollouts.success[episodes])).item()


def _warn_of_weak_data(rollouts: RolloutSet, split: Split, settings: PaperSettings) -> None:
    success = rollouts.success[split.training]
    if success.all():
        _log.warning(
            "The training episodes are only successes, so the verifier cannot learn what leads to failure "
            "and will act as a fixed horizon. Add failures: longer horizons and harder scenes bring them out."
        )
    elif not success.any():
        _log.warning(
            "The training episodes are only failures, so the verifier cannot learn what leads to success "
            "and its horizons will mean nothing. Add successes: check the labels, and try shorter horizons."
        )
    elif settings.keep == "best" and len(set(rollouts.success[split.validation])) < 2:
        _log.warning(
            "The %d validation episodes do not hold both outcomes, so the best epoch is a weak guess. "
            "Record from more initial states, or raise `validation_share`.",
            len(split.validation),
        )
