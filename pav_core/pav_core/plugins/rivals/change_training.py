"""Training VLA-Corrector's model, on the episodes that a verifier is trained on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from pav_core.plugins.rivals.change_model import RECIPE, model_input
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeInfo, EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.verifier.card import Card, write_folder
from pav_core.verifier.mixture import check_mixture
from pav_core.verifier.usable import states_by_task

LAG_BLOCKS = 2
"""Ten steps at the usual stride, as the authors have it."""
_WIDTH = 512
_BATCH = 128
_MAX_BYTES = 2**30
_VALIDATION_SPACING = 8
_SMALLEST_DEVIATION = 1e-5


def train_change_model(records: Iterable[EpisodeRecord], out: Path, epochs: int, seed: int) -> Card:
    """Successes stand in for the authors' demonstrations. One in eight of them chooses the best epoch."""
    episodes, infos, last = _read(records)
    check_mixture(infos)
    if len({(inputs.shape[1], changes.shape[1]) for inputs, changes in episodes}) > 1:
        raise PavError("The episodes differ in the width of context or action", "Use episodes of one policy")
    training = [episode for index, episode in enumerate(episodes) if index % _VALIDATION_SPACING]
    inputs, changes = (torch.from_numpy(np.concatenate(column)) for column in zip(*training, strict=True))
    held_inputs, held_changes = (
        torch.from_numpy(np.concatenate(column))
        for column in zip(*episodes[::_VALIDATION_SPACING], strict=True)
    )
    mean, deviation = inputs.mean(dim=0), inputs.std(dim=0, correction=0)
    deviation[deviation < _SMALLEST_DEVIATION] = 1
    width = changes.shape[1]

    def loss(inputs: Tensor, changes: Tensor) -> Tensor:
        return 1 - cosine_similarity(network((inputs - mean) / deviation), changes / deviation[:width]).mean()

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = nn.Sequential(
            nn.Linear(len(mean), _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, width),
        )
        optimiser = torch.optim.AdamW(network.parameters(), 1e-3, fused=True)
        best_loss, best_epoch, best_weights = np.inf, 0, _weights(network)
        for epoch in range(1, epochs + 1):
            for batch in torch.randperm(len(inputs)).split(_BATCH):
                optimiser.zero_grad()
                loss(inputs[batch], changes[batch]).backward()  # type: ignore[no-untyped-call]
                optimiser.step()
            if (held_loss := loss(held_inputs, held_changes).item()) < best_loss:
                best_loss, best_epoch, best_weights = held_loss, epoch, _weights(network)

    card = Card(
        recipe=RECIPE,
        settings={"lag": LAG_BLOCKS * last.info.stride, "action_offsets": _has_offsets(last), "seed": seed},
        context_dim=width,
        action_dim=len(mean) - width,
        stride=last.info.stride,
        chunk_length=len(last.decisions[0].actions),
        policy_fingerprint=last.info.policy_fingerprint,
        context_source=last.info.context_source,
        operating_point=0,
        epoch=best_epoch,
        validation_loss=best_loss,
        trained_on=states_by_task(infos),
    )
    write_folder(out, card, best_weights | {"mean": mean.numpy(), "deviation": deviation.numpy()})
    return card


def _read(records: Iterable[EpisodeRecord]) -> tuple[list[list[Floats]], list[EpisodeInfo], EpisodeRecord]:
    """Each success's inputs and changes, its info, and the last success. Past a limit, pairs are skipped."""
    episodes, infos, spacing, size = [], [], 1, 0
    for record in records:
        if record.counts_as == "success" and (pairs := list(_pairs(record))[::spacing]):
            episodes.append([np.stack(column) for column in zip(*pairs, strict=True)])
            infos.append(record.info)
            last, size = record, size + sum(column.nbytes for column in episodes[-1])
            if size > _MAX_BYTES:
                episodes = [[column[::2].copy() for column in episode] for episode in episodes]
                spacing, size = 2 * spacing, size // 2
    if len(episodes) < 2:
        raise PavError(
            f"{len(episodes)} successful episodes hold contexts {LAG_BLOCKS} blocks apart, and 2 are needed",
            "Record more with `pav collect`, or run `pav encode` on these",
        )
    return episodes, infos, last


def _weights(network: nn.Module) -> dict[str, Floats]:
    return {name: values.numpy().copy() for name, values in network.state_dict().items()}


def _pairs(record: EpisodeRecord) -> Iterator[tuple[Floats, Floats]]:
    """The model's input at each boundary, and the change of the context that followed."""
    for step, before in record.boundaries.items():
        after = record.boundaries.get(step + LAG_BLOCKS * record.info.stride)
        running = next((one for one in reversed(record.decisions) if one.step <= step), None)
        if not (after and running) or before.context is None or after.context is None:
            continue
        action = running.actions[min(step - running.step, len(running.actions) - 1)]
        given = model_input(before.context, before.state, action, _has_offsets(record))
        yield given, (after.context - before.context).astype(np.float32)


def _has_offsets(record: EpisodeRecord) -> bool:
    first = record.decisions[0]
    return not record.info.action_space.startswith("native") and len(first.state) == first.actions.shape[1]
