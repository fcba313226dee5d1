"""From labelled queries to an anchored verifier and its verdict."""

from collections.abc import Sequence

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.verifier.anchored.candidates import candidate_horizons
from pav_core.verifier.anchored.failure_modes import FailureModes
from pav_core.verifier.anchored.hazard import permutation_p_value
from pav_core.verifier.anchored.model import Model
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.paths import Paths
from pav_core.verifier.anchored.phases import PhasePredictor, all_phases, surviving
from pav_core.verifier.anchored.recipe import AnchoredRecipe, AnchoredSettings, AnchoredVerifier
from pav_core.verifier.anchored.replay import Forecast, covariates, forecast, replay
from pav_core.verifier.card import Card
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import FOLDS, SceneFeatures, kernel_features, regress
from pav_core.verifier.usable import states_by_task
from pav_core.verifier.verdict import (
    DEPLOY,
    FEWEST_EPISODES,
    LEAST_SAVING,
    MORE_ROLLOUTS,
    Verdict,
    against_baseline,
    lack_of_evidence,
)

_FEWEST_TRIES = 8
"""Episodes that went at least as far from the baseline as a horizon, for it to be chosen."""
_NOISE = 0.03
"""Labels whose p-value is above this are not believed."""
_PRICES = np.geomspace(0.003, 1, 30)
"""In chance of success for all the queries of one of the baseline's episodes."""
_FINER = np.geomspace(0.84, 1.19, 10)
"""Factors on the best of those, which reach nearly to its neighbours."""
_RISK, _SURE = 0.125, 0.025
"""The chance of losing more than is at stake: to leave the baseline, and to say `deploy`."""
_USUAL_LOSS = 2 / 3
"""The share of the stake that may be expected to go."""
_MOST_QUERIES = 0.9
"""Of the baseline's. The forecast runs up to a tenth low, since fresh plans hesitate and cuts add some."""
_UNKNOWN_SCENE = 3.0
"""Times the squared way to a landmark within which nearly all recorded scenes lie."""


def train_anchored(queries: Queries, baseline: int, settings: AnchoredSettings) -> AnchoredVerifier:
    if baseline > queries.chunk_length:
        raise PavError(
            f"The baseline fixed:{baseline} is longer than the recorded chunks of {queries.chunk_length}",
            "Give the horizon that you run today",
        )
    rng = np.random.default_rng(settings.seed)
    stride, length, task = queries.stride, queries.chunk_length, queries.task[queries.episode]
    success = queries.success[queries.episode]

    scene_features = SceneFeatures.fit(queries.contexts, queries.states, queries.chunks, rng)
    points = scene_features.points(queries.contexts, queries.states, queries.chunks)
    features, distances = kernel_features(points, scene_features.landmarks)
    fold = (rng.permutation(len(queries.infos)) % FOLDS)[queries.episode]
    value_weights, values = regress(features, success[:, None].astype(np.float32), fold)
    task_weights, _ = regress(features, np.eye(len(queries.tasks), dtype=np.float32)[task], fold)
    predictor, predicted = PhasePredictor.fit(queries, features, points, fold, rng)
    motion = MotionScale.fit(queries, baseline, rng)
    phases = all_phases(predicted, motion.phases(queries.chunks, stride), settings.direct)
    displacements = motion.displacements(queries.chunks)

    episode_covariates, usual_steps = covariates(queries, surviving(phases), displacements, baseline)
    modes = FailureModes.fit_posterior(queries, episode_covariates, rng)
    signs = np.column_stack(
        [episode_covariates[:, 0], episode_covariates[:, 2], queries.length, values[queries.last]]
    )
    noise = permutation_p_value(queries.success, queries.task, signs, rng)
    bounds = np.array([_bounds(queries, one, baseline, noise < _NOISE) for one in range(len(queries.tasks))])

    paths = Paths.lay(queries, phases, displacements)
    any_hazards = np.ones((len(queries.tasks), *episode_covariates.shape[1:]))
    at_baseline = replay(paths, queries.task, baseline, any_hazards, bounds, [0]).staleness_sums[0]
    hazards = (modes.slopes(at_baseline[:, None]) / usual_steps[:, None]).astype(np.float32)

    def forecasts_at(prices: Floats) -> list[Forecast]:
        listed = [0.0, *(float(f"{min(1, price):.3g}") for price in prices)]
        return forecast(replay(paths, queries.task, baseline, hazards, bounds, listed), listed, modes, rng)

    forecasts = forecasts_at(_PRICES * baseline / queries.length.mean())
    chosen, verdict = _decide(queries, baseline, forecasts, settings.tolerance, noise)
    if chosen.price:
        finer = forecasts_at(_FINER * chosen.price)[1:]
        chosen, verdict = _decide(queries, baseline, forecasts + finer, settings.tolerance, noise)

    farthest = np.array(_UNKNOWN_SCENE * max(float(np.quantile(distances, 0.99)), 1), np.float32)
    heads = predictor, task_weights, value_weights[:, 0]
    model = Model(
        baseline, stride, length, scene_features, motion, *heads, hazards, bounds, farthest, settings.direct
    )
    # Without a price of its own, tuning starts where a tenth of the queries is worth a point.
    settings = settings.model_copy(update={"price": chosen.price or forecasts[len(forecasts) * 3 // 5].price})
    card = Card(
        recipe=AnchoredRecipe.name,
        settings=settings.model_dump(mode="json"),
        context_dim=queries.contexts.shape[1],
        action_dim=queries.chunks.shape[2],
        stride=stride,
        chunk_length=length,
        policy_fingerprint=max(info.policy_fingerprint for info in queries.infos),
        context_source=queries.infos[0].context_source,
        baseline=baseline,
        verdict=verdict.answer,
        verdict_reason=verdict.reason,
        operating_point=chosen.price,
        operating_point_source="the training episodes' forecast",
        trained_on=states_by_task(queries.infos),
    )
    return AnchoredVerifier(model, AnchoredRecipe(settings), card)


def _bounds(queries: Queries, task: int, baseline: int, labels_are_believed: bool) -> tuple[int, int]:
    """The shortest and the longest horizon that the task's rollouts can vouch for."""
    own = queries.task == task
    outcomes = queries.success[own]
    if own.sum() < FEWEST_EPISODES or not outcomes.any() or not (labels_are_believed or outcomes.all()):
        return baseline, baseline
    candidates = candidate_horizons(baseline, queries.stride, queries.chunk_length)
    shortest, longest = (
        way.reduceat(queries.horizon, queries.first)[own] for way in (np.minimum, np.maximum)
    )
    below = [one for one in candidates if (shortest <= one).sum() >= _FEWEST_TRIES]
    above = [one for one in candidates if (longest >= one).sum() >= _FEWEST_TRIES]
    return min([baseline, *below]), max([baseline, *above])


def _decide(
    queries: Queries, baseline: int, forecasts: Sequence[Forecast], tolerance: float, noise: float
) -> tuple[Forecast, Verdict]:
    """The most success where there is some to gain, else the fewest queries at the same success."""
    stay = forecasts[0]
    if lack := lack_of_evidence(queries.success, set(queries.horizon.tolist())):
        return stay, Verdict(MORE_ROLLOUTS, lack)
    affordable = [one for one in forecasts if one.queries <= _MOST_QUERIES]
    gainful = [one for one in affordable if one.change > tolerance and np.quantile(one.changes, _RISK) > 0]
    cheap = [one for one in affordable if _is_worth_its_risk(one, tolerance)]
    if gainful:
        chosen = max(gainful, key=lambda one: one.change)
    elif cheap:
        chosen = min(cheap, key=lambda one: one.queries)
    else:
        return stay, _why_it_stays(baseline, forecasts, tolerance, noise)
    low, high = np.quantile(chosen.changes, [_SURE, 1 - _SURE])
    expected = f"The rollouts forecast {against_baseline(baseline, chosen.change, low, high, chosen.queries)}"
    if low >= -tolerance and noise < _NOISE:
        return chosen, Verdict(DEPLOY, f"{expected}.")
    remedy = "record another round with this verifier, or compare the two"
    return chosen, Verdict(MORE_ROLLOUTS, f"{expected}, which is not yet sure enough: {remedy}.")


def _is_worth_its_risk(forecast: Forecast, tolerance: float) -> bool:
    """Half the queries are worth the whole tolerance, and fewer a part of it."""
    saving = 1 - forecast.queries
    allowance = tolerance * min(1, 2 * saving)
    is_safe = (
        np.quantile(forecast.changes, _RISK) >= -allowance and forecast.change >= -_USUAL_LOSS * allowance
    )
    return bool(saving >= LEAST_SAVING and is_safe)


def _why_it_stays(baseline: int, forecasts: Sequence[Forecast], tolerance: float, noise: float) -> Verdict:
    stays = f"so the verifier stays at fixed:{baseline}"
    if noise >= _NOISE:
        return Verdict(
            MORE_ROLLOUTS,
            f"The labels follow neither the horizons nor how the episodes end (p = {noise:.2f}), {stays}.",
        )
    cheaper = [one for one in forecasts if one.queries <= 1 - LEAST_SAVING]
    if not cheaper:
        return Verdict(MORE_ROLLOUTS, f"Too few rollouts tried longer horizons, {stays}.")
    best = max(cheaper, key=lambda one: one.change)
    low, high = np.quantile(best.changes, [_SURE, 1 - _SURE])
    reason = (
        f"The safest saving would give {against_baseline(baseline, best.change, low, high, best.queries)}"
    )
    if best.change < -tolerance:
        return Verdict.keep(baseline, f"{reason}, {stays}.")
    return Verdict(MORE_ROLLOUTS, f"{reason}, {stays} for now.")
