"""What does it cost when the policy gives only actions, and PAV builds the context from the pictures?

The built-in policy goes through anchored.py's rounds twice: as it is, and with its context hidden. Measured
cells are kept in --out, and are not measured again.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from anchored import BENCHMARKS, REPORTING, SEEDS, SIZES, Study
from measuring import difference, per_scene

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
    parser.add_argument("--baseline", type=int, default=7)
    parser.add_argument("--scenes", type=int, default=200, help="of each task")
    parser.add_argument("--out", type=Path, default=Path("runs/contexts"))
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    [unit], out = BENCHMARKS["scripted"], arguments.out.resolve() / f"{arguments.baseline}-{arguments.scenes}"
    own, built = (
        Study(one, out / name, out / f"{name}.json", arguments.workers, REPORTING[: arguments.scenes])
        for name, one in (("own", unit), ("built", replace(unit, policy=ActionsOnly)))  # type: ignore[arg-type]
    )
    own.baseline = built.baseline = arguments.baseline
    fixed = [own.fixed()]
    built.cells |= {name: cell for name, cell in own.cells.items() if name.startswith("fixed")}
    print("| Rollouts | Seeds | Own context | Built | Points, built less own |\n" + "| --- " * 5 + "|")
    print(f"| `fixed:{own.baseline}` | | {_cell(per_scene(fixed))} | | |", flush=True)
    for count in range(1, len(arguments.seed) + 1):
        for size in arguments.size:
            first, second = ([one.pav(size, seed) for seed in arguments.seed[:count]] for one in (own, built))
            cells = f"{_cell(per_scene(first))} | {_cell(per_scene(second))} | {difference(second, first)}"
            print(f"| {size} | {count} | {cells} |", flush=True)


def _cell(scenes: Floats) -> str:
    success, queries, _ = scenes.mean(axis=0)
    return f"{success:.1f} % / {queries:.1f}"


if __name__ == "__main__":
    main()
