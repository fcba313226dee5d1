"""From episodes to a trained model and a rule for each of their tasks, with any recipe."""

from collections.abc import Iterable, Iterator

from pav_core.records.episode import EpisodeInfo, EpisodeRecord
from pav_core.records.settings import Settings
from pav_core.verifier.card import TaskRule
from pav_core.verifier.interface import Model, TrainingRun
from pav_core.verifier.operating_points import TaskSamples, distinct_points
from pav_core.verifier.verdict import MORE_ROLLOUTS

_UNMEASURED = (
    "Training cannot tell whether this verifier is as good as a fixed horizon. Give it to the selector "
    "`learn`, which also finds its operating point, or compare the two with `pav eval` or `trials`."
)


def fit_rules(
    kind: type[Model], records: Iterable[EpisodeRecord], settings: Settings, run: TrainingRun
) -> dict[str, tuple[TaskRule, Model | None]]:
    """What `TrainedVerifier.assemble` takes. Only measured episodes earn `deploy`, so no rule has it."""
    samples, infos = TaskSamples(), dict[str, EpisodeInfo]()

    def sampled() -> Iterator[EpisodeRecord]:
        for record in records:
            samples.add(record)
            yield record
            infos[record.info.task] = record.info

    model = kind.fit(sampled(), settings, run)
    rules: dict[str, tuple[TaskRule, Model | None]] = {}
    for task in sorted(model.card.trained_on):
        point, sample = model.card.operating_point, samples[task]
        rule = TaskRule(
            baseline=run.baseline,
            operating_point=point,
            operating_point_source=model.card.operating_point_source,
            points=tuple(distinct_points(model, sample.queries(), point)) if sample else (),
            verdict=MORE_ROLLOUTS,
            reason=model.card.verdict_reason or _UNMEASURED,
        )
        rules[task] = rule, model
    info = infos[min(rules)]
    model.card = model.card.model_copy(update={"robot": info.robot, "control_rate": info.control_rate})
    return rules
