"""What does it cost when the policy gives only actions, and PAV builds the context from the pictures?

The built-in policy goes through study.py's rounds twice: as it is, and with its context hidden. Measured
cells are kept, and a run resumes.
"""

from dataclasses import replace

from benchmarks.anchored.study import Study, anchored_parser
from benchmarks.cells import against, figures, joined, mean_of, print_table
from benchmarks.tasks import BENCHMARKS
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
    options, rows = anchored_parser(__doc__).parse_args(), []
    own, built = [Study.open(task, options) for task in BENCHMARKS["first"]], []
    for task in BENCHMARKS["first"]:
        hidden = replace(
            task, name=f"{task.name}-built-context", policy=ActionsOnly, horizons=(task.baseline,)
        )
        built.append(Study.open(hidden, options))
    for size in options.size:
        first, second = (
            joined([mean_of([study.pav(size, seed) for seed in options.seed]) for study in studies])
            for studies in (own, built)
        )
        rows.append([size, figures(first), figures(second), against(second, first)])
    print_table(("Rollouts", "The policy's context", "A built context", "Change"), rows)


if __name__ == "__main__":
    main()
