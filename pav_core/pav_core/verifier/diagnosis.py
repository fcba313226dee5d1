"""What a model would choose on recorded episodes, and whether that is more than a fixed horizon."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pav_core.records.episode import EpisodeRecord
from pav_core.records.errors import PavError
from pav_core.verifier.dataset import MOST_NUMBERS, QuerySample
from pav_core.verifier.interface import Model
from pav_core.verifier.operating_points import score_rows
from pav_core.verifier.usable import initial_state, usable

COLLAPSED_ON_ONE = 0.9
COLLAPSED_ON_TWO = 0.98
"""A constant output near the threshold flips between two neighbouring horizons."""
_CALIBRATION_BINS = 5
_MOST_QUERIES = 5000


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
    """Episodes from initial states that the model was trained on."""
    cosines: dict[str, float]
    """Between predicted and observed latents, by the actions given. Empty for a model that predicts none."""
    calibration: list[CalibrationBin]
    horizons: dict[int, int]
    """For each horizon, the recorded queries at which the model would choose it."""
    findings: list[str]
    warnings: list[str]


def diagnose(
    model: Model, operating_points: Mapping[str, float], read: Callable[[], Iterable[EpisodeRecord]]
) -> Diagnosis:
    """On the episodes of the tasks that `operating_points` names. `read` gives all episodes, each time anew.

    It uses those that the model was not trained on or, if there is none, all of them with a warning.
    """
    card, warnings = model.card, []
    trained = {(task, state) for task, states in card.trained_on.items() for state in states}
    is_seen = Counter(
        (one.info.task, initial_state(one.info)) in trained
        for one in read()
        if one.info.task in operating_points
    )
    if is_seen[True] and not is_seen[False]:
        trained = set()
        warnings.append(
            "The verifier was trained on the initial states of all these episodes, so the figures flatter "
            "it. Record some from new ones."
        )

    def held_out() -> Iterator[EpisodeRecord]:
        for record in read():
            if (
                record.info.task in operating_points
                and (record.info.task, initial_state(record.info)) not in trained
            ):
                yield record

    samples = {task: QuerySample(MOST_NUMBERS // len(operating_points)) for task in operating_points}
    episodes = sum(1 for _ in usable(held_out(), lambda record: samples[record.info.task].add(record)))
    horizons = Counter(dict.fromkeys(range(card.stride, card.chunk_length + 1, card.stride), 0))
    pairs = []
    for task, queries in ((task, sample.queries()) for task, sample in samples.items() if sample):
        info = queries.infos[0]
        card.check_contexts("these episodes", info.policy_fingerprint, queries.contexts.shape[1])
        if info.context_source != card.context_source:
            raise PavError(
                f"The episodes have contexts from {info.context_source or 'the policy'}, "
                f"and the verifier from {card.context_source or 'the policy'}",
                "Give episodes like those that it was trained on",
            )
        rows = np.arange(0, len(queries.step), -(-len(queries.step) * len(samples) // _MOST_QUERIES))
        for row, outputs in zip(rows, score_rows(model, queries, rows), strict=True):
            horizons[model.choose(outputs, card.stride, operating_points[task]).horizon] += 1
            if (estimate := model.success_estimate(outputs, int(queries.executed[row]))) is not None:
                pairs.append((estimate, queries.success[queries.episode[row]]))

    found = model.findings(held_out())
    warnings += found.warnings
    if any(operating_points.values()) and (collapsed := collapsed_horizons(horizons)):
        warnings.append(
            "The verifier has collapsed into a fixed horizon: nearly all its choices are "
            f"{' or '.join(map(str, collapsed))} steps. Try another operating point with `pav tune`, "
            "or train on more episodes of both outcomes."
        )
    left_out, counts = is_seen[True] if trained else 0, dict(sorted(horizons.items()))
    return Diagnosis(
        episodes, left_out, dict(found.cosines), _calibrate(pairs), counts, [*found.lines], warnings
    )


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


def _calibrate(pairs: Sequence[tuple[float, bool]]) -> list[CalibrationBin]:
    ranked = np.array(sorted(pairs, key=lambda pair: pair[0]))
    parts = np.array_split(ranked, min(_CALIBRATION_BINS, len(ranked))) if pairs else []
    return [CalibrationBin(float(part[:, 0].mean()), float(part[:, 1].mean()), len(part)) for part in parts]
