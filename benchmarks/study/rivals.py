"""A3 and VLA-Corrector on the first benchmark, beside anchored.py's verifiers from 200 rollouts.

Each keeps the best of its six settings on 50 tuning scenes a task, and VLA-Corrector also learns from 200
rollouts a task. It resumes as anchored.py does, and takes about half an hour of one core.
"""

import argparse

from anchored import BENCHMARKS, SEEDS, Study, add_study_options
from measuring import difference, per_scene

from pav_core.evaluation.workers.collection import collect
from pav_core.plugins.rivals.a3 import A3
from pav_core.plugins.rivals.change_training import train_change_model
from pav_core.plugins.rivals.corrector import Corrector
from pav_core.records.seeds import TRAINING, TUNING
from pav_core.rollouts.bag import read_episode
from pav_core.rollouts.folder import find_bags
from pav_core.verifier.card import CARD_FILE

ROLLOUTS = 200
TUNING_SCENES = TUNING[:50]
GRIDS = {"a3": A3.grid, "corrector": Corrector.grid}


def completed(study: Study, spec: str) -> str:
    """With the model that VLA-Corrector needs, which is trained on first use."""
    if not spec.startswith("corrector"):
        return spec
    bags, model = study.folder / "corrector-bags", study.folder / "corrector"
    if not (model / CARD_FILE).exists():
        with study.runner(baseline=study.baseline) as runner:
            list(collect(runner, bags, study.unit.tasks, "random", TRAINING[:ROLLOUTS], images=False))
        train_change_model(map(read_episode, find_bags([bags])), model, epochs=40, seed=7)
    return f"{spec},model={model}"


def tuned(study: Study, rival: str) -> str:
    def rank(spec: str) -> tuple[float, float]:
        run = study.measure(f"tuning {spec}", lambda: completed(study, spec), TUNING_SCENES)
        success, queries, _ = per_scene([run]).mean(axis=0)
        return success, -queries

    return max(GRIDS[rival], key=rank)


def row(study: Study, spec: str) -> str:
    run = study.measure(spec, lambda: completed(study, spec), study.scenes)
    success, queries, _ = per_scene([run]).mean(axis=0)
    pav = [study.pav(ROLLOUTS, seed) for seed in SEEDS]
    against = difference([run], [study.fixed()]), difference([run], pav)
    return f"| `{spec}` | {success:.1f} | {queries:.1f} | {' | '.join(against)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rival", nargs="+", choices=GRIDS, default=list(GRIDS))
    add_study_options(parser)
    arguments = parser.parse_args()
    study = Study.open(BENCHMARKS["scripted"][0], arguments)
    rows = [row(study, tuned(study, rival)) for rival in arguments.rival]
    print("| Rival | Success | Queries | Against the baseline | Against PAV |\n" + "| --- " * 5 + "|")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
