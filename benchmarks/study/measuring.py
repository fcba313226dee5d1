"""What headline.py and study.py share: episodes measured once, and their tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pav_core.control.results import EpisodeResult, by_selector
from pav_core.evaluation.analysis import analyse, read_results, write_json
from pav_core.evaluation.curve import mixture
from pav_core.evaluation.paired import evaluate
from pav_core.evaluation.statistics import student_interval
from pav_core.evaluation.workers.runner import Runner
from pav_core.plugins.franka.tasks import TASKS
from pav_core.records.seeds import REPORTING

SCENES = REPORTING[:200]
TRAINING_SEEDS = (7, 8, 9)
FIXED = tuple(f"fixed:{horizon}" for horizon in (5, 7, 10, 15, 25, 35, 50))
"""The six settings of `fixed`, and 7, where AutoHorizon did best on the tuning scenes."""
SHUFFLED = ", shuffled"

Runs = Sequence[Sequence[EpisodeResult]]
"""One selector on the same scenes, once for each training seed."""


@dataclass(frozen=True)
class Bench:
    runner: Runner
    folder: Path
    device: str = "cpu"
    """For training."""
    tasks: tuple[str, ...] = tuple(TASKS)

    def measure(self, name: str, specs: Sequence[str], scenes: range = SCENES) -> list[EpisodeResult]:
        """The results are kept under `name`. Delete that file to measure again."""
        path = self.folder / "results" / f"{name.replace(':', '-')}.json"
        if not path.exists():
            results = evaluate(
                self.runner, self.tasks, specs, scenes, warn_of_seen_scenes=scenes[0] in SCENES
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json(path, analyse(results), {"policy": self.runner.policy_info.fingerprint})
        return read_results(path)

    def measure_verifiers(self, verifiers: Mapping[str, Path]) -> Runs:
        return [self.measure(name, [f"pav:verifier={folder}"]) for name, folder in verifiers.items()]

    def with_control(self, label: str, verifiers: Mapping[str, Path]) -> dict[str, Runs]:
        """Two rows: PAV with each of `verifiers`, and its own horizons in shuffled order."""
        pairs = [
            by_selector(self.measure(name, [f"pav:verifier={folder}", "shuffled"])).values()
            for name, folder in verifiers.items()
        ]
        own, shuffled = zip(*pairs, strict=True)
        return {label: own, label + SHUFFLED: shuffled}

    def fixed_horizons(self) -> dict[str, Runs]:
        return {spec: [self.measure(spec, [spec])] for spec in FIXED}


def per_scene(runs: Runs) -> np.ndarray:
    """(scenes, 3): success in %, queries and extra calls, each the mean over the runs."""
    values = [[(100 * one.succeeded, one.queries, one.extra_calls) for one in run] for run in runs]
    return np.array(values).mean(axis=0)


def difference(runs: Runs, other: Runs) -> str:
    """Points of success above `other`, with Student's 95 % interval over the scenes."""
    return _with_interval(per_scene(runs)[:, 0] - per_scene(other)[:, 0])


def table(rows: Mapping[str, Runs], fixed: Mapping[str, Runs]) -> str:
    """Markdown. A cell of a task holds success in % and queries."""
    best = max(
        fixed, key=lambda name: (per_scene(fixed[name])[:, 0].mean(), -per_scene(fixed[name])[:, 1].mean())
    )
    lines = [["Selector", *TASKS, "Success", "Queries", f"Against `{best}`", "Above the curve"], ["---"] * 8]
    for name, runs in rows.items():
        success, queries, extra_calls = per_scene(runs).mean(axis=0)
        tasks = [per_scene([[one for one in run if one.task == task] for run in runs]) for task in TASKS]
        each = ", ".join(f"{per_scene([run])[:, 0].mean():.1f}" for run in runs)
        lines.append(
            [
                name,
                *(f"{task[:, 0].mean():.0f} / {task[:, 1].mean():.1f}" for task in tasks),
                f"{success:.1f}" + (f" ({each})" if len(runs) > 1 else ""),
                f"{queries:.1f}" + (f" (+{extra_calls:.0f} calls)" if extra_calls else ""),
                "" if name == best else difference(runs, fixed[best]),
                "" if name in fixed else _above_curve(runs, fixed),
            ]
        )
    controls = [
        f"\n{name} against its shuffled control: {difference(runs, rows[name + SHUFFLED])}"
        for name, runs in rows.items()
        if name + SHUFFLED in rows
    ]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), *controls])


def _above_curve(runs: Runs, fixed: Mapping[str, Runs]) -> str:
    """Against the mixture of the two neighbouring fixed horizons that takes as many queries."""
    own = per_scene(runs)
    curve = np.array([per_scene(one) for one in fixed.values()])
    return _with_interval(own[:, 0] - mixture(own[:, 1].mean(), curve[..., 1].mean(axis=1)) @ curve[..., 0])


def _with_interval(differences: np.ndarray) -> str:
    low, high = student_interval(differences.tolist()) or (np.nan, np.nan)
    return f"{differences.mean():+.1f} ± {(high - low) / 2:.1f}"
