"""The dialogue of `trials`: home, set up the scene, run, label.

Each motion needs a key of its own, and no two in a row need the same, so a key that is held down or pressed
twice cannot start the arm while a hand is in the scene. While the arm moves, a key stops it.
"""

from collections.abc import Callable
from pathlib import Path

from pav_core.control.choosing import for_comparison
from pav_core.evaluation.logbook import Attempt, Logbook, Trial, label_advice
from pav_core.records.episode import LABELLED
from pav_core.records.errors import PavError
from pav_core.rollouts.labels import parse_label
from pav_msgs.action import ExecuteTask
from pav_ros.common.rig import Rig
from pav_ros.trials.keyboard import Keyboard

LABEL_KEYS = {"s": "success", "f": "failure", "d": "discard"}
HOME_KEY, RUN_KEY, UNDO_KEY, QUIT_KEY = "h", " ", "u", "q"
_KEY_NAMES = {RUN_KEY: "space"}


class _Quit(Exception):
    pass


class Session:
    def __init__(
        self, rig: Rig, keyboard: Keyboard, logbook: Logbook, verdict: Callable[[], str] = str
    ) -> None:
        """`verdict` gives what to show between two trials; it may be empty."""
        self._verdict = verdict
        self._rig = rig
        self._keyboard = keyboard
        self._logbook = logbook

    def lead(self) -> bool:
        """Whether the series is complete. If not, the operator has paused it."""
        logbook = self._logbook
        print(f"{'Resuming' if logbook.last else 'Beginning'} {logbook.path}")
        try:
            while True:
                if attempt := logbook.unlabelled():
                    self._ask_label(attempt)
                    continue
                print(f"\n{logbook.tally()}\n{self._verdict()}".rstrip())
                if trial := logbook.next_trial():
                    self._lead_trial(trial)
                elif self._ask("The series is complete.", {RUN_KEY: "finish"}) == RUN_KEY:
                    return True
        except _Quit:
            return False

    def _lead_trial(self, trial: Trial) -> None:
        """Returns early on an undo or a refusal, after which the logbook says what comes next."""
        number = len(self._logbook.counted()) + 1
        if self._ask(f"Trial {number}. Stand clear.", {HOME_KEY: "home the arm"}) != HOME_KEY:
            return
        print("Homing. Any other key stops the arm.", flush=True)
        homing = self._rig.home(self._watch_homing)
        if not homing.success:
            print(f"Not at home: {homing.reason}")
            return
        scene = f"scene {trial.scene + 1}"
        if self._rig.simulated:
            self._rig.reset_scene(self._logbook.plan.seed + trial.scene)
            request = f"The simulator has set up {scene}."
        elif len(self._logbook.plan.selectors) > 1 and self._logbook.has_seen(trial.scene):
            request = f"Set up {scene} again, just as it was, and stand clear."
        else:
            request = f"Set up {scene} and stand clear."
        if self._ask(request, {RUN_KEY: "run"}) == RUN_KEY:
            self._run(trial)

    def _watch_homing(self) -> None:
        if self._keyboard.pressed() not in ("", HOME_KEY):
            self._rig.cancel()

    def _run(self, trial: Trial) -> None:
        rig, logbook, plan = self._rig, self._logbook, self._logbook.plan
        goal = ExecuteTask.Goal(
            task=plan.task,
            instruction=plan.instruction,
            selector=for_comparison(trial.selector) if len(plan.selectors) > 1 else trial.selector,
            max_steps=plan.max_steps,
            seed=plan.seed + trial.scene,
            initial_state_id=str(plan.seed + trial.scene),
        )
        earlier = rig.recorder and rig.recorder.episode_id
        label = ""

        def watch() -> None:
            nonlocal label
            if rig.recorder and rig.recorder.episode_id != earlier and rig.recorder.path:
                logbook.add(trial, Path(rig.recorder.path))
            if (key := self._keyboard.pressed()) and not label:
                label = LABEL_KEYS.get(key, "unlabelled")
                if not rig.end_episode(parse_label(label), "ended by the operator"):
                    rig.cancel()  # It has not begun, or has just ended.

        print(f"Running. {_menu(LABEL_KEYS)}  Any key stops the arm.", flush=True)
        result = rig.run(goal, watch)
        if not result.steps:
            print(f"Not run: {result.reason}")
            logbook.read_outcomes()
            return
        try:
            attempt = logbook.add(trial, rig.saved_bag(result.episode_id))
        except PavError as error:
            print(error)
            logbook.read_outcomes()
            return
        outcome = logbook.read_outcome(attempt)
        print(f"Ended: {result.reason or outcome}")
        if rig.recorder and rig.recorder.lost_topics:
            lost = zip(rig.recorder.lost_topics, rig.recorder.lost_counts, strict=True)
            print("Missing from the bag: " + ", ".join(f"{count} on {topic}" for topic, count in lost))
        if label in LABEL_KEYS.values():
            self._label(
                attempt, label
            )  # The key may have come just after a judge's verdict, and overrules it.
        elif outcome in LABELLED:
            print(f"Labelled {outcome}.")
        else:
            if advice := label_advice(result.error_code):
                print(advice)
            self._ask_label(attempt)

    def _ask_label(self, attempt: Attempt) -> None:
        """A key, or a label that reaches the bag in another way: /pav/label or `pav label`."""
        logbook, bag = self._logbook, self._logbook.bag(attempt)
        seen, before = _files(bag), logbook.outcomes[attempt]

        def labelled_elsewhere() -> bool:
            nonlocal seen
            earlier, seen = seen, _files(bag)
            return seen != earlier and logbook.read_outcome(attempt) != before

        if logbook.read_outcome(attempt) == before and (
            key := self._read_key(f"How did {attempt.bag} go?", LABEL_KEYS, labelled_elsewhere)
        ):
            self._label(attempt, LABEL_KEYS[key])
        else:
            print(f"Labelled {logbook.outcomes[attempt].replace('aborted', 'discard')} from elsewhere.")

    def _label(self, attempt: Attempt, label: str) -> None:
        try:
            self._logbook.label(attempt, label)
            print("Undone." if label == "unlabelled" else f"Labelled {label}.")
        except PavError as error:
            print(error)
            self._logbook.read_outcome(attempt)

    def _ask(self, question: str, choices: dict[str, str]) -> str:
        """Also offers, and carries out, the undoing of the last label."""
        last = self._logbook.last
        key = self._read_key(question, choices | ({UNDO_KEY: "undo the last label"} if last else {}))
        if last and key == UNDO_KEY:
            self._label(last, "unlabelled")
        return key

    def _read_key(self, question: str, choices: dict[str, str], moot: Callable[[], bool] = bool) -> str:
        """One of `choices`, or "" once the question is `moot`. The operator may take any time."""
        self._keyboard.forget()
        print(f"{question}  {_menu(choices | {QUIT_KEY: 'quit'})}", flush=True)
        while not moot():
            key = self._keyboard.pressed()
            if key == QUIT_KEY:
                raise _Quit
            if key in choices:
                return key
            self._rig.spin()
        return ""


def _menu(choices: dict[str, str]) -> str:
    return "  ".join(f"[{_KEY_NAMES.get(key, key)}] {meaning}" for key, meaning in choices.items())


def _files(bag: Path) -> set[Path]:
    """A label is a new file in the bag's folder."""
    return set(bag.glob("*"))
