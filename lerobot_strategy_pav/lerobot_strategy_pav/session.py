"""The order of a session: wait for the operator, run an episode, take its label, and tell the verdict."""

from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Protocol

from lerobot_strategy_pav.keys import Key, Keyboard
from pav_core.control.chooser import Chooser
from pav_core.control.chooser_episode import Episode
from pav_core.records.errors import AlarmStop, PavError

_LABELS = (Key.SUCCESS, Key.FAILURE, Key.DISCARD)
_LABEL_HELP = "s: success, f: failure, left arrow: discard"


class Rig(Protocol):
    """The robot with its policy."""

    is_simulated: bool
    """A simulator sets up its own scenes and judges its own episodes."""

    def ticks(self, episode: Episode) -> Generator[None, None, None]:
        """Run one episode, and yield before each command. Closing it ends the episode."""

    def succeeded(self) -> bool:
        """What the simulator says of the episode that has just ended."""

    def go_home(self) -> None: ...

    def announce(self, words: str) -> None:
        """Speak to an operator who looks at the robot."""


class _OperatorQuit(PavError):
    """Aborts the episode. People stop a robot when it goes wrong, so that must count as a failure."""


class Session:
    def __init__(
        self,
        chooser: Chooser,
        rig: Rig,
        keyboard: Keyboard,
        *,
        task: str,
        instruction: str,
        flag_for: Callable[[int], str],
    ) -> None:
        """`flag_for` gives the flag of `lerobot-rollout` that sets a fixed horizon."""
        self._chooser, self._rig, self._keyboard = chooser, rig, keyboard
        self._task, self._instruction, self._flag_for = task, instruction, flag_for
        self._last: Episode | None = None
        self._last_counts = False
        self._counted = 0

    def run(self, episodes: int) -> None:
        """Until that many are labelled, or the operator quits."""
        self._tell_verdict()
        with suppress(_OperatorQuit):
            while self._is_ready_for_another(episodes):
                self._rig.announce(f"Episode {self._counted + 1}")
                self._label(self._play(f"Episode {self._counted + 1} of {episodes}"))
                self._rig.go_home()

    def _is_ready_for_another(self, episodes: int) -> bool:
        if self._rig.is_simulated:
            return self._counted < episodes and not self._keyboard.poll()
        while True:
            # A key that was pressed while the robot moved home must not start it again.
            self._keyboard.forget(Key.NEXT)
            has_more = self._counted < episodes
            print(
                "Set up the scene. Right arrow: start" if has_more else "All are done. Right arrow: finish",
                *["u: undo the label"] * bool(self._last),
                "Esc: quit",
                sep=", ",
                flush=True,
            )
            key = self._keyboard.wait_for(Key.NEXT, *[Key.UNDO] * bool(self._last))
            if key is not Key.UNDO:
                return has_more and key is Key.NEXT
            self._undo()

    def _play(self, title: str) -> Key:
        """Gives the episode's label. The bag is closed before the operator is asked for it."""
        key, wanted = None, () if self._rig.is_simulated else (*_LABELS, Key.NEXT)
        try:
            with self._chooser.episode(self._task, instruction=self._instruction) as episode:
                self._last, self._last_counts = episode, False
                keys = f" {_LABEL_HELP}, right arrow: stop and label later" if wanted else ""
                print(f"\n{title} runs {episode.candidate}.{keys}", flush=True)
                with closing(self._rig.ticks(episode)) as ticks:
                    key = next(filter(None, (self._keyboard.poll(*wanted) for _ in ticks)), None)
                if key is Key.QUIT:
                    raise _OperatorQuit("The operator stopped the episode", "Label it if it succeeded")
                if key in _LABELS:
                    return key
        except AlarmStop as alarm:
            print(alarm.cause, flush=True)
        if self._rig.is_simulated:
            return Key.SUCCESS if self._rig.succeeded() else Key.FAILURE
        return self._ask()

    def _ask(self) -> Key:
        print(f"How did it go? {_LABEL_HELP}", flush=True)
        self._rig.announce("How did it go?")
        if (key := self._keyboard.wait_for(*_LABELS)) is Key.QUIT:
            raise _OperatorQuit("The operator quit", "Label the last episode with `pav label`")
        return key

    def _label(self, key: Key) -> None:
        assert self._last
        self._last_counts = key is not Key.DISCARD
        if self._last_counts:
            self._last.label(key is Key.SUCCESS)
        else:
            self._last.discard()
        self._counted += self._last_counts
        word = key.name.capitalize() if self._last_counts else "Discarded"
        print(f"{word}.", flush=True)
        self._rig.announce(word)
        self._tell_verdict()

    def _undo(self) -> None:
        assert self._last
        self._last.unlabel()
        self._counted -= self._last_counts
        self._label(self._ask())

    def _tell_verdict(self) -> None:
        if verdict := self._chooser.verdict_on(self._task):
            print(verdict, flush=True)
        if horizon := getattr(verdict, "horizon", None):
            print(f"To run fixed:{horizon} from now on: {self._flag_for(horizon)}", flush=True)
