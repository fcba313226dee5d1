"""What recorded episodes can tell about a verifier's operating points.

Scoring the recorded chunks again gives the horizons that each point would choose, and so its queries. How an
episode would have ended with other horizons is not in a bag: success is known only for points that ran.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.control.selectors.spec import Spec
from pav_core.records.arrays import Floats
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.verifier.checkpoint import AnyVerifier
from pav_core.verifier.usable import initial_state

FEWEST_RUNS = 5
"""Of one operating point, for its success to count as measured."""


@dataclass(frozen=True)
class ScoredEpisode:
    result: EpisodeResult
    """As it was recorded."""
    query_steps: list[int]
    outputs: list[Any]
    """The verifier's, for each recorded chunk."""
    recorded_q: list[Floats]


def score_held_out(verifier: AnyVerifier, records: Iterable[EpisodeRecord]) -> list[ScoredEpisode]:
    """The episodes from initial states that training never saw; at least one."""
    scorer: Any = verifier.scorer()
    scored, trained, policies = [], 0, set()
    seen = {(task, state) for task, states in verifier.card.trained_on.items() for state in states}
    for record in records:
        info = record.info
        scene = initial_state(info)
        if (info.task, scene) in seen:
            trained += 1
            continue
        if info.context_source != verifier.card.context_source:
            raise PavError(
                f"Episode {info.episode_id!r} has contexts from {info.context_source or 'the policy'}, "
                f"and the verifier from {verifier.card.context_source or 'the policy'}",
                "Run `pav encode --replace` on it as on the training episodes",
            )
        outputs, task = [], verifier.recipe.task_row(info.task)
        for decision in record.decisions:
            boundary = record.boundaries.get(decision.step)
            context = boundary.context if boundary and boundary.context is not None else decision.context
            if context is None:
                raise PavError(
                    f"Episode {info.episode_id!r} lacks contexts", "Run `pav encode` on its folder"
                )
            if (info.policy_fingerprint, len(context)) not in policies:
                policies.add((info.policy_fingerprint, len(context)))
                verifier.check_contexts(f"episode {info.episode_id!r}", info.policy_fingerprint, len(context))
            try:
                outputs.append(scorer(context, decision.actions, decision.state, task))
            except ValueError as error:
                raise PavError(f"Episode {info.episode_id!r}: {error}", "Leave it out") from None
        if outputs:
            steps = [decision.step for decision in record.decisions]
            recorded_q = [decision.choice.q for decision in record.decisions]
            scored.append(
                ScoredEpisode(replace(EpisodeResult.of(record), scene=scene), steps, outputs, recorded_q)
            )
    if not scored:
        raise PavError(
            f"No held-out episode with recorded chunks is there ({trained} were trained on)",
            "Record a few more episodes, or train with a `test_share` above 0",
        )
    return scored


def replayed_horizons(verifier: AnyVerifier, episode: ScoredEpisode, point: float) -> list[int]:
    """The horizons that would cover the episode, each taken from the last chunk recorded by then."""
    chosen = [
        verifier.recipe.choose(output, verifier.card.stride, point).horizon for output in episode.outputs
    ]
    horizons, step = [], 0
    while step < episode.result.steps:
        horizons.append(chosen[max(0, bisect_right(episode.query_steps, step) - 1)])
        step += horizons[-1]
    return horizons


def measured_results(verifier: AnyVerifier, episodes: Sequence[ScoredEpisode]) -> list[EpisodeResult]:
    """The episodes that this verifier ran, named `pav:NAME=POINT`; none unless two points have enough."""
    name = verifier.recipe.operating_point_name
    results = [
        replace(episode.result, selector=f"pav:{name}={point}")
        for episode in episodes
        if (point := _point_that_ran(verifier, episode)) is not None
    ]
    groups = [group for group in by_selector(results).values() if len(group) >= FEWEST_RUNS]
    return [result for group in groups for result in group] if len(groups) > 1 else []


def _point_that_ran(verifier: AnyVerifier, episode: ScoredEpisode) -> float | None:
    """A spec does not prove which weights ran, so the recorded scores and horizons must come out again."""
    name = verifier.recipe.operating_point_name
    with suppress(PavError, ValueError):
        spec = Spec.parse(episode.result.selector)
        point = float(str(spec.keyed(name).get(name, verifier.card.operating_point)))
        choices = [verifier.recipe.choose(output, verifier.card.stride, point) for output in episode.outputs]
        if spec.name == "pav" and all(
            choice.horizon == horizon and choice.q.shape == q.shape and np.allclose(choice.q, q, atol=1e-3)
            for choice, horizon, q in zip(choices, episode.result.horizons, episode.recorded_q, strict=True)
        ):
            return point
    return None
