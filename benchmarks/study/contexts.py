"""What does it cost when the policy gives only actions, and PAV builds the context from the pictures?

The built-in policy goes through anchored.py's rounds twice: as it is, and with its context hidden. Measured
cells are kept, and a run resumes.
"""

import argparse
from dataclasses import replace

from anchored import BENCHMARKS, SEEDS, SIZES, Study, add_study_options
from measuring import Results, against, figures, joined, markdown, mean_of

from pav_core.policies.base import Policy
from pav_core.policies.registry import open_policy
from pav_core.records.arrays import Floats
from pav_core.records.observation import Observation
from pav_core.records.proposal import NO_NEEDS, Needs, Proposal


class ActionsOnly(Policy):
    """As a stock server shows it."""

    def __init__(self) -> None:
        self._policy = open_policy("builtin")
        self.info = replace(self._policy.info, signals=frozenset(), context_dim=0)

    def propose(
        self, observation: Observation, *, seed: int | None = None, needs: Needs = NO_NEEDS
    ) -> Proposal:
        return Proposal(self._policy.propose(observation, seed=seed).actions)

    def encode(self, observation: Observation) -> Floats:
        raise AssertionError("a policy without a context was asked for one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs="+", choices=SIZES, default=SIZES[:2])
    parser.add_argument("--seed", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    add_study_options(parser)
    options, rows = parser.parse_args(), []
    own, built = [Study.open(task, options) for task in BENCHMARKS["first"]], []
    for study in own:
        task, name = replace(study.task, policy=ActionsOnly), f"{study.task.name}-built-context"  # type: ignore[arg-type]
        results = Results(options.results / f"{name}.json")
        built.append(replace(study, task=task, folder=study.folder.with_name(name), results=results))
        built[-1].baseline = study.baseline
    for size in options.size:
        first, second = (
            joined([mean_of([study.pav(size, seed) for seed in options.seed]) for study in studies])
            for studies in (own, built)
        )
        rows.append([size, figures(first), figures(second), against(second, first)])
    print(markdown(("Rollouts", "The policy's context", "A built context", "Change"), rows))


if __name__ == "__main__":
    main()
