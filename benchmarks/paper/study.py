"""The paper's recipe on four tasks with pauses, against each one's best fixed horizon.

It resumes, and docs/results/paper.md explains the method.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from benchmarks.cells import Cell, Row, difference, figures, print_table, rank, row_of
from benchmarks.paper.controls import CONTROLS, Control, Overruled, is_pause
from benchmarks.tasks import BENCHMARKS, SCENES, Task, chosen, study_parser
from pav_core.control.selectors.registry import make_selector
from pav_core.evaluation.lockstep import run_episode
from pav_core.evaluation.workers.collection import collect
from pav_core.evaluation.workers.runner import Runner
from pav_core.evaluation.workers.simulators import Simulators
from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.records.episode import EpisodeRecord
from pav_core.records.seeds import TRAINING
from pav_core.rollouts.folder import labelled_episodes
from pav_core.verifier.card import CARD_FILE, read_card
from pav_core.verifier.checkpoint import TrainedVerifier
from pav_core.verifier.fitting import fit_rules
from pav_core.verifier.interface import TrainingRun
from pav_core.verifier.paper.recipe import PaperModel
from pav_core.verifier.paper.settings import PaperSettings

EPOCHS = {50: 60, 200: 100, 1000: 100}
"""By rollouts. The paper has 60 for the 50 rollouts of its real robot, and 100 in simulation."""
VARIANTS: dict[str, dict[str, object]] = {"paper": {}, "direct": {"direct": True}} | {
    f"no-{loss}": {f"{loss}_weight": 0} for loss in ("alignment", "swap", "localization")
}
BETA_SCENES, REPORTING = SCENES["tuning"][:50], SCENES["reporting"]


@dataclass
class Study:
    task: Task
    runner: Runner
    folder: Path
    device: str

    def run(
        self,
        name: str,
        spec: Callable[[], str],
        scenes: range,
        episode: Callable[[Worker, Job], Row] | None = None,
    ) -> Cell:
        """`spec` is called only if an episode is missing, since it may have to train a verifier."""
        episode = episode or partial(_plain_episode, self.task)
        return self.task.cells.measure(
            name,
            scenes,
            lambda missing: self.runner.map(episode, [Job(self.task.task, spec(), one) for one in missing]),
        )

    def measure(self, variant: str, rollouts: int, scenes: range, why: bool) -> None:
        name = f"{variant} {rollouts}"
        verifier = cache(partial(self.verifier, variant, rollouts))
        if len(self.task.cells[f"{name}: reporting"].get("success", ())) < len(scenes) or why:
            verifier()  # Now, because one that differs from the last run's outdates that run's cells.

        def spec(beta: str) -> Callable[[], str]:
            return lambda: f"pav:beta={beta},verifier={verifier()}"

        notes = self.task.cells.notes(f"{name}: verifier")
        beta = max(
            notes["betas"].split(),
            key=lambda one: rank(self.run(f"{name}: tuning beta {one}", spec(one), BETA_SCENES)),
        )
        self.task.cells.note(f"{name}: verifier", notes | {"beta": beta})
        self.run(f"{name}: reporting", spec(beta), scenes)
        if why:
            jobs = [Job(self.task.task, spec(beta)(), scene) for scene in BETA_SCENES]
            usual = [horizon for horizons in self.runner.map(_horizons, jobs) for horizon in horizons]
            for one in CONTROLS:
                control = Control(one, self.task, self.task.baseline, usual)
                self.run(f"{name}: {one}", spec(beta), scenes, partial(_overruled_episode, control))

    def verifier(self, variant: str, rollouts: int) -> Path:
        """Trained on first use, from rollouts with uniformly random horizons, as the paper collects them."""
        name, folder = f"{variant} {rollouts}", self.folder / f"{variant}-{rollouts}"
        if not (folder / CARD_FILE).exists():
            bags, selector = self.folder / "bags", f"random:stride={self.task.stride}"
            list(collect(self.runner, bags, [self.task.task], selector, TRAINING[:rollouts], images=False))
            records = (one for one in labelled_episodes([bags]) if one.info.seed in TRAINING[:rollouts])
            settings = PaperSettings.model_validate({"epochs": EPOCHS[rollouts]} | VARIANTS[variant])
            run = TrainingRun(folder=folder, device=self.device, progress=True)
            TrainedVerifier.assemble(fit_rules(PaperModel, records, settings, run)).save(folder)
        card = read_card(folder)
        if self.task.cells.notes(f"{name}: verifier").get("weights") != card.weights_sha256:
            self.task.cells.forget(f"{name}:")  # Another processor rounds differently.
            betas = " ".join(str(point.value) for point in card.tasks[self.task.task].points)
            self.task.cells.note(
                f"{name}: verifier",
                {"weights": card.weights_sha256, "epoch": str(card.epoch), "betas": betas},
            )
        return folder


def _plain_episode(task: Task, worker: Worker, job: Job) -> Row:
    return _row(task, worker.run(job))


def _horizons(worker: Worker, job: Job) -> list[int]:
    return [decision.choice.horizon for decision in worker.run(job).decisions]


def _overruled_episode(control: Control, worker: Worker, job: Job) -> Row:
    policy = worker.policy
    simulator = _simulators(worker).get(job.task, policy)
    selector = Overruled(make_selector(job.selector, policy.info), control)
    info = simulator.describe(policy, selector, job.seed)
    return _row(control.task, run_episode(simulator.env, policy, selector, info))


@cache
def _simulators(worker: Worker) -> Simulators:
    return Simulators(worker.setup.open_env, worker.setup.env_args)


def _row(task: Task, record: EpisodeRecord) -> Row:
    paused = [one.choice.horizon for one in record.decisions if is_pause(task, one.actions)]
    return row_of(record) | {
        "timed out": int(record.outcome != "success" and len(record.steps) >= record.info.max_steps),
        "chosen steps": sum(one.choice.horizon for one in record.decisions),
        "queries in pauses": len(paused),
        "chosen steps in pauses": sum(paused),
    }


def rows(task: Task) -> Iterator[tuple[object, ...]]:
    cells, baseline = task.cells, task.fixed("reporting", task.baseline)
    yield f"`{task.name}`", f"`fixed:{task.baseline}`", len(REPORTING), figures(baseline), "", "", ""
    for name in (f"{variant} {rollouts}" for rollouts in EPOCHS for variant in VARIANTS):
        notes = cells.notes(f"{name}: verifier")
        labels = {"reporting": f"{name}, epoch {notes.get('epoch')}, β = {notes.get('beta')}"}
        for part, label in (labels | {one: f"the same, {one}" for one in CONTROLS}).items():
            if cell := cells[f"{name}: {part}"]:
                steps, queries = cell["chosen steps in pauses"].sum(), cell["queries in pauses"].sum()
                outside = (cell["chosen steps"].sum() - steps) / max(1, cell["queries"].sum() - queries)
                horizons = f"{steps / max(1, queries):.1f}", f"{outside:.1f}"
                yield "", label, len(cell["success"]), figures(cell), difference(cell, baseline), *horizons


def main() -> None:
    parser = study_parser(__doc__, "paper")
    parser.add_argument("--rollouts", nargs="+", type=int, choices=EPOCHS, default=list(EPOCHS))
    parser.add_argument("--variant", nargs="+", choices=VARIANTS, default=["paper", "direct"])
    parser.add_argument("--why", action="store_true", help="also overrule some of its choices")
    parser.add_argument("--scenes", type=int, default=len(REPORTING), help="stop after so many for reporting")
    parser.add_argument("--device", default="cpu", help="for training")
    options = parser.parse_args()
    for task in chosen(options):
        with Runner(Setup(task.policy, tasks=(task.task,)), options.workers) as runner:
            study = Study(task, runner, options.out.resolve() / task.name, options.device)
            for rollouts in options.rollouts:
                for variant in options.variant:
                    study.measure(variant, rollouts, REPORTING[: options.scenes], options.why)
    header = "Task", "Selector", "Scenes", "Success and queries", "Gain", "Horizon in pauses", "Outside"
    print_table(header, (row for task in BENCHMARKS["second"] + BENCHMARKS["pauses"] for row in rows(task)))


if __name__ == "__main__":
    main()
