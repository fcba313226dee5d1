"""The training loop, the same for every recipe."""

import logging
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from pav_core.records.arrays import Indices
from pav_core.records.devices import find_device
from pav_core.records.errors import PavError
from pav_core.rollouts.batch import Batch
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.card import Card, read_card
from pav_core.verifier.checkpoint import TrainedVerifier, load_network_verifier, save_verifier
from pav_core.verifier.losses import class_balanced_mean
from pav_core.verifier.objective import Objective
from pav_core.verifier.recipes.base import Recipe
from pav_core.verifier.recipes.settings import TrainingSettings
from pav_core.verifier.run_state import RESUME_FILE, RunState, saving
from pav_core.verifier.split import Split, draw_epoch, split_episodes
from pav_core.verifier.statistics import fit_statistics
from pav_core.verifier.usable import states_by_task

EpochListener = Callable[[int, dict[str, float]], None]
"""Takes the epoch, from 1, and its mean losses by name, `validation` among them."""

_STAND_IN_SPACING = 10
"""With none set aside for validation, one training episode in this many stands in."""
_log = logging.getLogger(__name__)


def train(
    rollouts: RolloutSet,
    recipe: Recipe[Any, Any],
    out: Path,
    *,
    device: str = "cpu",
    progress: bool = False,
    on_epoch: EpochListener | None = None,
) -> TrainedVerifier:
    """Train a verifier and save it in `out`. The same call takes up a run that was interrupted there."""
    place = find_device(device)
    recipe.check_episodes(rollouts.infos)
    changes = recipe.settings_from(rollouts.infos)
    if recipe.settings.action_offsets and not rollouts.joint_targets:
        _log.warning("These episodes' actions are not joint targets, so `action_offsets` is switched off.")
        changes["action_offsets"] = False
    if changes:
        recipe = type(recipe)(recipe.settings.model_copy(update=changes))
    settings: TrainingSettings = recipe.settings
    split = split_episodes(rollouts.infos, settings.validation_share, settings.test_share, settings.seed)
    _warn_of_weak_data(rollouts, split, settings)
    epochs = count_epochs(settings, len(split.training))
    validation = split.validation if len(split.validation) else split.training[::_STAND_IN_SPACING]
    out.mkdir(parents=True, exist_ok=True)

    with torch_threads(settings.threads), torch.random.fork_rng([place] if place.type == "cuda" else []):
        torch.manual_seed(settings.seed)
        network = recipe.build_network(rollouts.context_dim, rollouts.action_dim, rollouts.stride)
        fit_statistics(network, rollouts.sweep(split.training))
        objective = recipe.build_objective(network).to(place)
        identity = f"{rollouts.digest()} {recipe.name} {settings.model_dump_json()}"
        run = RunState(identity, objective, make_optimiser(objective, settings))
        run.resume(out / RESUME_FILE)
        bar = tqdm(
            desc="Training", total=epochs, initial=run.epoch, unit="epoch", disable=None if progress else True
        )
        with bar, saving(run, out / RESUME_FILE) as epoch_finished:
            while run.epoch < epochs:
                run.epoch += 1
                batches = _epoch_batches(rollouts, split.training, settings, run.epoch)
                losses = train_epoch(
                    objective, run.optimiser, (batch.to(place) for batch in batches), settings
                )
                losses["validation"] = _validate(objective, rollouts, validation, settings, place)
                if not all(map(math.isfinite, losses.values())):
                    raise PavError(
                        f"Training diverged in epoch {run.epoch}",
                        "Lower `learning_rate` or the losses' weights",
                    )
                if settings.keep == "last" or losses["validation"] < run.best_loss:
                    run.best_epoch, run.best_loss = run.epoch, losses["validation"]
                    run.best_weights = {name: value.clone() for name, value in network.state_dict().items()}
                saved = epoch_finished(run.epoch == epochs)
                if (
                    progress and bar.disable and (saved or run.epoch == epochs)
                ):  # A log gets a line now and then.
                    print(f"Training: {run.epoch}/{epochs} epochs", file=sys.stderr, flush=True)
                bar.set_postfix(validation=losses["validation"], best_epoch=run.best_epoch, refresh=False)
                bar.update()
                if on_epoch:
                    on_epoch(run.epoch, losses)

    network.load_state_dict(run.best_weights)
    card = Card(
        recipe=recipe.name,
        settings=settings.model_dump(mode="json"),
        context_dim=rollouts.context_dim,
        action_dim=rollouts.action_dim,
        stride=rollouts.stride,
        chunk_length=rollouts.chunk_length,
        policy_fingerprint=rollouts.policy_fingerprint,
        context_source=rollouts.infos[0].context_source,
        baseline=max(info.baseline for info in rollouts.infos),
        operating_point=getattr(settings, recipe.operating_point_name),
        epoch=run.best_epoch,
        validation_loss=run.best_loss,
        trained_on=states_by_task(rollouts.infos[index] for index in (*split.training, *split.validation)),
    )
    save_verifier(out, TrainedVerifier(network, recipe, card))
    (out / RESUME_FILE).unlink(missing_ok=True)
    return load_network_verifier(out, read_card(out))


def count_epochs(settings: TrainingSettings, episodes: int) -> int:
    # Credit needs a few hundred steps to travel back; more than that only memorises a small set.
    updates = settings.updates or 400 + episodes // 3
    return settings.epochs or math.ceil(updates / math.ceil(episodes / settings.batch_episodes))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def make_optimiser(objective: Objective, settings: TrainingSettings) -> torch.optim.Optimizer:
    trainable = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(
        trainable, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )


def train_epoch(
    objective: Objective,
    optimiser: torch.optim.Optimizer,
    batches: Iterable[Batch],
    settings: TrainingSettings,
) -> dict[str, float]:
    """One step on each batch. Gives the mean of each unweighted loss."""
    objective.train()
    history = defaultdict(list)
    for batch in batches:
        losses = objective.losses(batch)
        weighted = [getattr(settings, f"{name}_weight") * loss for name, loss in losses.items()]
        optimiser.zero_grad()
        torch.stack(weighted).sum().backward()
        torch.nn.utils.clip_grad_norm_(
            optimiser.param_groups[0]["params"], settings.gradient_norm, foreach=True
        )
        optimiser.step()
        with torch.no_grad():
            objective.after_step()
        for name, loss in losses.items():
            history[name].append(loss.detach())
    return {name: torch.stack(values).mean().item() for name, values in history.items()}


def _epoch_batches(
    rollouts: RolloutSet, episodes: Indices, settings: TrainingSettings, epoch: int
) -> Iterator[Batch]:
    # All that is random follows from the seed and the epoch, so a resumed run equals an unbroken one.
    rng = np.random.default_rng([settings.seed, epoch])
    torch.manual_seed(int(rng.integers(2**31)))
    drawn = draw_epoch(episodes, rollouts.success, settings.balance_outcomes, rng)
    for first in range(0, len(drawn), settings.batch_episodes):
        yield rollouts.batch(drawn[first : first + settings.batch_episodes])


@torch.no_grad()
def _validate(
    objective: Objective,
    rollouts: RolloutSet,
    episodes: Indices,
    settings: TrainingSettings,
    device: torch.device,
) -> float:
    objective.eval()
    losses = torch.cat([objective.validation_losses(batch.to(device)) for batch in rollouts.sweep(episodes)])
    if not settings.balance_outcomes:
        return losses.mean().item()
    return class_balanced_mean(losses.cpu(), torch.from_numpy(rollouts.success[episodes])).item()


def _warn_of_weak_data(rollouts: RolloutSet, split: Split, settings: TrainingSettings) -> None:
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
