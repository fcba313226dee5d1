"""From one task's labelled queries to the weights of its model, and the price that is worth trying first."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pav_core.records.arrays import Floats
from pav_core.records.errors import PavError
from pav_core.verifier.anchored.cost_table import CostTable, candidate_horizons
from pav_core.verifier.anchored.hazard import HazardModel, episode_covariates, label_p_value
from pav_core.verifier.anchored.motion import MotionScale
from pav_core.verifier.anchored.phases import PhasePredictor, joined, surviving
from pav_core.verifier.anchored.replay import Paths, Replay, replay
from pav_core.verifier.anchored.revision import fit_revision
from pav_core.verifier.anchored.settings import AnchoredSettings
from pav_core.verifier.anchored.staleness import DISPLACEMENT, LOG_AGE, step_staleness
from pav_core.verifier.anchored.weights import Weights
from pav_core.verifier.dataset import Queries
from pav_core.verifier.features import FOLDS, Ridge, SceneFeatures, kernel_features


class Trained(NamedTuple):
    weights: Weights
    price: float
    """The most promising one."""
    is_recommended: bool
    """Whether it is expected to beat the baseline."""
    advice: str
    """What was found and what to do next, in words."""


def train(queries: Queries, baseline: int, settings: AnchoredSettings) -> Trained:
    if baseline > queries.chunk_length:
        raise PavError(
            f"The baseline fixed:{baseline} is longer than the recorded chunks of {queries.chunk_length}",
            "Give the horizon that you run today",
        )
    rng, stride = np.random.default_rng(settings.seed), choose_stride(queries, baseline, settings)
    is_whole_chunk = baseline == queries.chunk_length
    queries = queries.truncated(min(queries.chunk_length, max(settings.most_blocks * stride, baseline)))

    # What needs no labels, each with predictions that never saw their own episode.
    scene = SceneFeatures.fit(queries.contexts, queries.states, queries.chunks, settings, rng)
    points = scene.points(queries.contexts, queries.states, queries.chunks)
    features, distances = kernel_features(points, scene.landmarks)
    fold = (rng.permutation(len(queries.infos)) % FOLDS)[queries.episode]
    motion = MotionScale.fit(queries, baseline, stride, settings, rng)
    displacements = motion.displacements(queries.chunks)
    predictor, predicted = PhasePredictor.fit(queries, points, features, fold, stride, settings, rng)
    phases = joined(predicted, motion.phases(queries.chunks, displacements, stride), settings)
    forest, revision = fit_revision(queries, points, fold, motion, baseline, stride, settings, rng)

    # What the outcomes say.
    by_step = step_staleness(displacements, revision, baseline, stride)
    covariates, usual_steps = episode_covariates(
        queries, by_step, surviving(phases, settings), baseline, stride, settings
    )
    revised_share = float(np.average(revision[:, 0], weights=queries.executed))
    outcomes = queries.success[queries.episode, None].astype(np.float32)
    value_weights, values = Ridge(features, fold, settings).fit(outcomes)
    clues = [covariates[:, LOG_AGE], covariates[:, DISPLACEMENT], queries.length, values[queries.last]]
    doubt = _doubt_of_outcomes(queries, np.column_stack(clues), settings, rng)
    if doubt:  # Equal covariates leave the prior as it is.
        covariates[:] = covariates.mean(axis=0)
    hazard = HazardModel.fit(queries.success, covariates, revised_share, settings, rng)
    bounds = _tried_horizons(queries, baseline, stride, settings)

    # What the rule would do at each price. Price 0 is the baseline, whatever the coefficients.
    paths = Paths.lay(queries, phases, revision, displacements, stride, settings.replayed_steps)
    episode_prices = np.geomspace(settings.lowest_price, 1, settings.prices)
    prices = np.append(0, np.minimum(episode_prices * baseline / queries.length.mean(), 1))

    def replay_with(coefficients: Floats, prices: Floats) -> Replay:
        table_for = partial(CostTable, baseline, stride, coefficients, bounds=bounds, settings=settings)
        return replay(paths, table_for, prices, settings)

    at_baseline = replay_with(np.zeros(covariates.shape[1:], np.float32), prices[:1]).covariates[0]
    coefficients = (hazard.slopes(at_baseline) / usual_steps).astype(np.float32)
    best, is_recommended, query_share = recommend(replay_with(coefficients, prices), hazard, settings, rng)
    is_recommended &= len(queries.infos) >= settings.fewest_episodes and bool(queries.success.any())

    weights = Weights(
        baseline=baseline,
        stride=stride,
        chunk_length=queries.chunk_length,
        scene=scene,
        motion=motion,
        phases=predictor,
        revision=forest,
        value_weights=value_weights[:, 0],
        coefficients=coefficients,
        bounds=np.array(bounds),
        farthest=settings.unknown_scene * max(float(np.quantile(distances, settings.known_quantile)), 1),
    )
    if is_recommended:
        advice = (
            f"The verifier would make about {100 * query_share:.0f} % of the queries of fixed:{baseline}. "
            "Training cannot tell whether it is as good: compare the two with `pav eval` or `trials`."
        )
    else:
        advice = f"The verifier stays at fixed:{baseline}. {doubt or _why_it_stays(bounds, is_whole_chunk)}"
    return Trained(weights, float(f"{prices[best]:.3g}"), is_recommended, advice)


def choose_stride(queries: Queries, baseline: int, settings: AnchoredSettings) -> int:
    """Steps in a block: half the baseline, and at most a tenth of the chunk.

    A stride that the user recorded with is kept, unless it is longer than the baseline. Either is multiplied
    until `most_blocks` blocks cover the look-ahead, which bounds the time of a decision.
    """
    recorded = {0 if info.assignment else info.stride for info in queries.infos}
    stride = settings.stride or (min(recorded) if len(recorded) == 1 and min(recorded) <= baseline else 0)
    stride = stride or max(1, min(baseline // 2, -(-queries.chunk_length // 10)))
    covered = min(queries.chunk_length, settings.look_ahead * baseline)
    return stride * int(np.ceil(covered / (settings.most_blocks * stride)))


def _doubt_of_outcomes(
    queries: Queries, clues: Floats, settings: AnchoredSettings, rng: np.random.Generator
) -> str:
    """Why the labels are not to be learnt from, and the remedy; empty if they are."""
    count, success = len(queries.infos), queries.success
    if not success.any():
        return f"All {count} rollouts failed, so nothing shows what helps. Check the labels and the policy."
    if count < settings.fewest_episodes:
        return f"{count} rollouts are too few to leave it. Record at least 50."
    if not success.all() and label_p_value(success, clues, rng) >= settings.label_p_value:
        return f"{count} rollouts show no effect of the horizon yet. Record about {2 * count} more."
    return ""


def _tried_horizons(
    queries: Queries, baseline: int, stride: int, settings: AnchoredSettings
) -> tuple[int, int]:
    """The shortest and the longest horizon that enough episodes have reached or passed."""
    candidates = candidate_horizons(baseline, stride, queries.chunk_length)
    shortest, longest = (way.reduceat(queries.horizon, queries.first) for way in (np.minimum, np.maximum))
    below = [int(one) for one in candidates if (shortest <= one).sum() >= settings.fewest_tries]
    above = [int(one) for one in candidates if (longest >= one).sum() >= settings.fewest_tries]
    return min([baseline, *below]), max([baseline, *above])


def recommend(
    replayed: Replay, hazard: HazardModel, settings: AnchoredSettings, rng: np.random.Generator
) -> tuple[int, bool, float]:
    """The best price's index, whether it beats the baseline, and its share of the baseline's queries.

        utility = change in success + 2 tolerance (share of the queries saved)

    The best price has the highest mean utility among those whose `risk` quantile is above 0. The prior
    alone forecasts a small gain from shorter horizons. So unless that price is cheaper than the
    baseline, it must also gain more than the tolerance, at the same quantile.
    """
    # A replay only guesses where the queries would fall, and the baseline's may fall luckily.
    errors = settings.replay_error * rng.standard_normal(
        (len(hazard.levels), 1, replayed.covariates.shape[2])
    )
    successes = np.array(
        [
            hazard.success(x + share * errors)
            for x, share in zip(replayed.covariates, replayed.departures, strict=True)
        ]
    )
    shares = replayed.queries / replayed.queries[0]
    gains, savings = (successes - successes[0])[1:], 1 - shares[1:]
    utilities = gains + 2 * settings.tolerance * savings[:, None]
    is_safe = np.quantile(utilities, settings.risk, axis=1) > 0
    best = int(np.where(is_safe | ~is_safe.any(), utilities.mean(axis=1), -np.inf).argmax())
    sure_gain = np.quantile(gains[best], settings.risk)
    is_worth_it = savings[best] >= settings.least_saving or sure_gain > settings.tolerance
    return 1 + best, bool(is_safe[best] and is_worth_it), float(1 - savings[best])


def _why_it_stays(bounds: tuple[int, int], is_whole_chunk: bool) -> str:
    if bounds[0] == bounds[1]:
        return (
            "The rollouts tried no other horizon often enough. Record with the selector `learn` or `random`."
        )
    if is_whole_chunk:
        return "That is the whole chunk, and a shorter horizon may be better. The selector `learn` finds out."
    return "No other rule looks better yet. The selector `learn` measures the closest ones."
