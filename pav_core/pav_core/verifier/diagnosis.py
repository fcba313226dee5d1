"""Is a verifier predicting, and is it more than a fixed horizon?"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pav_core.records.arrays import Indices
from pav_core.records.episode import EpisodeInfo
from pav_core.records.errors import PavError
from pav_core.rollouts.batch import Batch
from pav_core.rollouts.rollout_set import RolloutSet
from pav_core.verifier.anchored.candidates import candidate_horizons
from pav_core.verifier.anchored.recipe import AnchoredVerifier
from pav_core.verifier.card import Card
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.dataset import Queries
from pav_core.verifier.losses import cosine_distance
from pav_core.verifier.predictor import Predictor
from pav_core.verifier.usable import initial_state

COLLAPSED_ON_ONE = 0.9
COLLAPSED_ON_TWO = 0.98
"""A constant output near the threshold flips between two neighbouring horizons."""
SMALLEST_SWAP_GAP = 0.1
_CALIBRATION_BINS = 5
_LIKE_TRAINING = "Give episodes like those that it was trained on"


@dataclass(frozen=True)
class CalibrationBin:
    estimate: float
    """The mean estimate of success after the executed prefix."""
    observed: float
    """The share of those queries whose episode succeeded."""
    queries: int


@dataclass(frozen=True)
class Diagnosis:
    episodes: int
    left_out: int
    """Episodes from initial states that the verifier was trained on."""
    cosines: dict[str, float]
    """Between predicted and observed latents, by the actions given. Empty for direct scoring."""
    calibration: list[CalibrationBin]
    horizons: dict[int, int]
    """For each candidate horizon, the recorded queries at which the verifier would choose it."""
    warnings: list[str]


@torch.no_grad()
def diagnose(verifier: TrainedVerifier, rollouts: RolloutSet) -> Diagnosis:
    """Uses the episodes that the verifier was not trained on or, if there is none, all with a warning."""
    episodes, warnings = _held_out(verifier.card, rollouts.infos, rollouts.context_dim, rollouts.action_dim)
    cosines = _cosines(verifier, rollouts, episodes)
    if "swapped" in cosines and cosines["executed"] - cosines["swapped"] < SMALLEST_SWAP_GAP:
        warnings.append(
            f"Executed actions beat swapped ones by less than {SMALLEST_SWAP_GAP}, so the predictor makes "
            "little use of actions. Train for longer, or on more episodes."
        )
    horizons, calibration = _replay(verifier, rollouts, episodes)
    warnings += _warn_of_collapse(horizons)
    return Diagnosis(len(episodes), len(rollouts) - len(episodes), cosines, calibration, horizons, warnings)


def diagnose_anchored(verifier: AnchoredVerifier, queries: Queries) -> Diagnosis:
    """As `diagnose`. This verifier predicts no latents, and estimates success from the scene alone."""
    card = verifier.card
    episodes, warnings = _held_out(card, queries.infos, queries.contexts.shape[1], queries.chunks.shape[2])
    horizons = Counter(
        dict.fromkeys(candidate_horizons(card.baseline, card.stride, card.chunk_length).tolist(), 0)
    )
    pairs = []
    for row in np.flatnonzero(np.isin(queries.episode, episodes)):
        try:
            table = verifier.model(queries.contexts[row], queries.chunks[row], queries.states[row])
        except ValueError as error:
            raise PavError(f"A query cannot be scored: {error}", _LIKE_TRAINING) from None
        horizons[int(table.horizons(card.operating_point)[0])] += 1
        pairs.append((table.value, queries.success[queries.episode[row]]))
    if card.operating_point:
        warnings += _warn_of_collapse(horizons)
    left_out = len(queries.infos) - len(episodes)
    return Diagnosis(len(episodes), left_out, {}, _calibrate(pairs), dict(horizons), warnings)


def _held_out(
    card: Card, infos: Sequence[EpisodeInfo], context_dim: int, action_dim: int
) -> tuple[Indices, list[str]]:
    """The episodes to use and the warnings about them. Episodes that do not fit the verifier are refused."""
    card.check_contexts("these episodes", max(info.policy_fingerprint for info in infos), context_dim)
    if (infos[0].stride, action_dim) != (card.stride, card.action_dim):
        raise PavError(
            f"The episodes have stride {infos[0].stride} and actions {action_dim} wide, "
            f"and the verifier {card.stride} and {card.action_dim}",
            _LIKE_TRAINING,
        )
    if infos[0].context_source != card.context_source:
        raise PavError(
            f"The episodes have contexts from {infos[0].context_source or 'the policy'}, "
            f"and the verifier from {card.context_source or 'the policy'}",
            _LIKE_TRAINING,
        )
    trained = {(task, state) for task, states in card.trained_on.items() for state in states}
    if len(episodes := np.flatnonzero([(info.task, initial_state(info)) not in trained for info in infos])):
        return episodes, []
    return np.arange(len(infos)), [
        "The verifier was trained on the initial states of all these episodes, so the figures flatter "
        "it. Record some from new ones."
    ]


def _warn_of_collapse(horizons: Mapping[int, int]) -> list[str]:
    if not (collapsed := collapsed_horizons(horizons)):
        return []
    return [
        f"The verifier has collapsed into a fixed horizon: nearly all its choices are "
        f"{' or '.join(map(str, collapsed))} steps. Try another operating point with `pav tune`, "
        "or train on more episodes of both outcomes."
    ]


def collapsed_horizons(horizons: Mapping[int, int]) -> list[int]:
    """The one horizon, or two neighbours, that take nearly all choices; empty if the choices are spread."""
    candidates = sorted(horizons)
    shares = np.array([horizons[horizon] for horizon in candidates]) / sum(horizons.values())
    if shares.max() >= COLLAPSED_ON_ONE:
        return [candidates[shares.argmax()]]
    pairs = shares[:-1] + shares[1:]
    if len(candidates) > 2 and pairs.max() >= COLLAPSED_ON_TWO:
        return candidates[pairs.argmax() :][:2]
    return []


def _cosines(verifier: TrainedVerifier, rollouts: RolloutSet, episodes: Indices) -> dict[str, float]:
    rng = np.random.default_rng(0)
    predictors = [predictor for predictor in verifier.network.predictors if not predictor.direct]
    cosines: dict[str, list[float]] = defaultdict(list)
    for batch in rollouts.sweep(episodes):
        tasks = _task_rows(verifier, rollouts, batch)
        for predictor in predictors:
            latents = predictor.encode(batch.contexts)
            for name, blocks, usable in _action_variants(predictor, batch, rng):
                predicted = predictor.rollout(latents[batch.start], blocks, batch.executed, tasks)
                cosines[name] += (1 - cosine_distance(predicted, latents[batch.reached]))[usable].tolist()
    return {name: float(np.mean(values)) for name, values in cosines.items() if values}


def _task_rows(verifier: TrainedVerifier, rollouts: RolloutSet, batch: Batch) -> Tensor | None:
    """(Q,): each query's row of the task embedding, if there is one."""
    rows = [verifier.recipe.task_row(task) for task in sorted({info.task for info in rollouts.infos})]
    return None if None in rows else torch.tensor(rows)[batch.task[batch.query_episode]]


def _action_variants(
    predictor: Predictor, batch: Batch, rng: np.random.Generator
) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Each variant's name, its standardised blocks, and the mask of blocks on which it can be judged."""
    states, observed = batch.states[batch.start], batch.observed_mask
    blocks = predictor.blocks(batch.chunks, states)
    yield "executed", blocks, observed

    # Queries are in order of task and then of episode, so a donor is a draw from a range with one gap.
    task, episode = batch.task[batch.query_episode].numpy(), batch.query_episode.numpy()
    first, own_first = task.searchsorted(task), episode.searchsorted(episode)
    own = episode.searchsorted(episode, "right") - own_first
    others = task.searchsorted(task, "right") - first - own
    donors = first + rng.integers(np.maximum(others, 1))
    donors += own * ((donors >= own_first) & (others > 0))
    yield "swapped", blocks[donors], observed & torch.from_numpy(others > 0)[:, None]

    backwards = (predictor.stride * batch.executed[:, None] - 1 - torch.arange(batch.chunks.shape[1])).clamp(
        min=0
    )
    yield "reversed", predictor.blocks(batch.chunks.take_along_dim(backwards[..., None], 1), states), observed
    yield "zero", torch.zeros_like(blocks), observed


def _replay(
    verifier: TrainedVerifier, rollouts: RolloutSet, episodes: Indices
) -> tuple[dict[int, int], list[CalibrationBin]]:
    """What the verifier would choose at each recorded query, and how its estimates meet the outcomes."""
    recipe, stride = verifier.recipe, rollouts.stride
    horizons = Counter(dict.fromkeys(range(stride, rollouts.chunk_length + 1, stride), 0))
    pairs = []
    for batch in rollouts.sweep(episodes):
        outputs = verifier.network(
            batch.contexts[batch.start],
            batch.chunks,
            batch.states[batch.start],
            _task_rows(verifier, rollouts, batch),
        ).numpy()
        facts = torch.stack([batch.proposed, batch.executed, batch.success[batch.query_episode]], dim=1)
        for output, (proposed, executed, success) in zip(outputs, facts.tolist(), strict=True):
            horizons[
                recipe.choose(output[: max(1, proposed)], stride, verifier.card.operating_point).horizon
            ] += 1
            if executed:
                pairs.append((float(recipe.success_estimates(output)[executed - 1]), success))
    return dict(horizons), _calibrate(pairs)


def _calibrate(pairs: Sequence[tuple[float, bool]]) -> list[CalibrationBin]:
    ranked = np.array(sorted(pairs, key=lambda pair: pair[0]))
    parts = np.array_split(ranked, min(_CALIBRATION_BINS, len(ranked)))
    return [CalibrationBin(float(part[:, 0].mean()), float(part[:, 1].mean()), len(part)) for part in parts]
