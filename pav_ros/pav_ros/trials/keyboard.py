"""Single key presses from the terminal."""

import os
import select
import sys
import termios
import tty
from types import TracebackType

from pav_core.records.errors import PavError

OTHER_KEY = "\x1b"


class Keyboard:
    """A context in which keys arrive at once and are not echoed. Ctrl-C still interrupts."""

    def __init__(self) -> None:
        if not sys.stdin.isatty():
            raise PavError(
                "Standard input is not a terminal, so no key could stop the arm",
                "Start trials in a terminal of its own (`ssh -t`, `docker exec -it`), not from a launch file",
            )
        self._terminal = sys.stdin.fileno()
        self._settings = termios.tcgetattr(self._terminal)

    def __enter__(self) -> "Keyboard":
        tty.setcbreak(self._terminal)
        # Ctrl-Z, Ctrl-\ and Ctrl-S become plain keys. They would leave a moving arm with nobody listening.
        settings = termios.tcgetattr(self._terminal)
        for special in (termios.VSUSP, termios.VQUIT, termios.VSTOP):
            settings[tty.CC][special] = b"\0"
        termios.tcsetattr(self._terminal, termios.TCSANOW, settings)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if os.isatty(self._terminal):  # No longer so after a hang-up.
            termios.tcsetattr(self._terminal, termios.TCSAFLUSH, self._settings)

    def forget(self) -> None:
        """Drop what was typed ahead: it was no answer to the question that follows."""
        termios.tcflush(self._terminal, termios.TCIFLUSH)

    def pressed(self) -> str:
        """The key that is waiting, in lower case, or "". Enter counts as a space."""
        if not select.select([self._terminal], [], [], 0)[0]:
            return ""
        typed = os.read(self._terminal, 4096).decode(errors="replace")
        if not typed:
            raise PavError("The terminal was closed", "Start trials again; it resumes")
        # The left arrow sends ESC [ D and F4 sends ESC O S: neither is a label. Nor is pasted text.
        keys = set(typed.lower().replace("\n", " "))
        return keys.pop() if len(keys) == 1 else OTHER_KEY
