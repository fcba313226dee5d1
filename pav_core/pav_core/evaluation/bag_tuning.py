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

from pav_core.control.choosing import plain_horizon
from pav_core.control.results import EpisodeResult, by_selector
from pav_core.control.selectors.spec import Spec
from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.records.proposal import Choice
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.interface import Model
from pav_core.verifier.usable import initial_state

FEWEST_RUNS = 5
"""Of one operating point, for its success to count as measured."""


@dataclass(frozen=True)
class ScoredEpisode:
    result: EpisodeResult
    """As it was recorded."""
    model: Model
    stored_point: float
    query_steps: list[int]
    outputs: list[Any]
    """The model's, for each recorded chunk."""
    recorded: list[Choice]

    def choices(self, point: float) -> list[Choice]:
        return [self.model.choose(output, self.model.card.stride, point) for output in self.outputs]

    def replayed_horizons(self, point: float) -> list[int]:
        """The horizons that would cover the episode, each taken from the last chunk recorded by then."""
        chosen, horizons, step = self.choices(point), [], 0
        while step < self.result.steps:
            horizons.append(chosen[max(0, bisect_right(self.query_steps, step) - 1)].horizon)
            step += horizons[-1]
        return horizons

    def point_that_ran(self) -> float | None:
        """A spec does not prove which weights ran, so the recorded choices must come out again."""
        name = self.model.operating_point_name
        with suppress(PavError, ValueError):
            spec = Spec.parse(self.result.selector)
            point = float(str(spec.keyed(name).get(name, self.stored_point)))
            if spec.name == "pav" and all(map(_is_same, self.choices(point), self.recorded)):
                return point
        return None


def score_held_out(verifier: TrainedVerifier, records: Iterable[EpisodeRecord]) -> list[ScoredEpisode]:
    """The episodes from initial states that training never saw, of tasks that have a model; at least one."""
    card, scored, trained = verifier.card, [], 0
    scorers = {name: model.scorer() for name, model in verifier.models.items()}
    checked: set[tuple[str, int]] = set()
    for record in records:
        info, scene = record.info, initial_state(record.info)
        if not ((rule := card.rule(info.task)) and (model := verifier.model(info.task))):
            continue
        if scene in card.trained_on.get(info.task, ()):
            trained += 1
            continue
        if info.context_source != card.context_source:
            raise PavError(
                f"Episode {info.episode_id!r} has contexts from {info.context_source or 'the policy'}, "
                f"and the verifier from {card.context_source or 'the policy'}",
                "Run `pav encode --replace` on it as on the training episodes",
            )
        card.check_episode(info)
        outputs = []
        for decision in record.decisions:
            boundary = record.boundaries.get(decision.step)
            context = boundary.context if boundary and boundary.context is not None else decision.context
            if context is None:
                raise PavError(
                    f"Episode {info.episode_id!r} lacks contexts", "Run `pav encode` on its folder"
                )
            if (info.policy_fingerprint, len(context)) not in checked:
                checked.add((info.policy_fingerprint, len(context)))
                card.check_contexts(f"episode {info.episode_id!r}", info.policy_fingerprint, len(context))
            try:
                outputs.append(scorers[rule.model](context, decision.actions, decision.state, info.task))
            except ValueError as error:
                raise PavError(f"Episode {info.episode_id!r}: {error}", "Leave it out") from None
        if outputs:
            steps, choices = ([getattr(one, part) for one in record.decisions] for part in ("step", "choice"))
            result = replace(EpisodeResult.of(record), scene=scene)
            scored.append(ScoredEpisode(result, model, rule.operating_point, steps, outputs, choices))
    if not scored:
        raise PavError(
            f"No held-out episode of the verifier's tasks is there ({trained} were trained on)",
            "Record a few more episodes",
        )
    return scored


def measured_results(episodes: Sequence[ScoredEpisode], baseline: int) -> list[EpisodeResult]:
    """Those of the verifier, named `pav:NAME=POINT`, and of the baseline; none unless two of these ran."""
    results = []
    for episode in episodes:
        if (point := episode.point_that_ran()) is not None:
            name = f"pav:{episode.model.operating_point_name}={point}"
            results.append(replace(episode.result, selector=name))
        elif baseline and plain_horizon(episode.result.selector) == baseline:
            results.append(replace(episode.result, selector=f"fixed:{baseline}"))
    groups = [group for group in by_selector(results).values() if len(group) >= FEWEST_RUNS]
    return [result for group in groups for result in group] if len(groups) > 1 else []


def _is_same(again: Choice, recorded: Choice) -> bool:
    is_alike = again.horizon == recorded.horizon and again.q.shape == recorded.q.shape
    return is_alike and np.allclose(again.q, recorded.q, atol=1e-3)
