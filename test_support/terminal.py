"""An operator at a real terminal."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pexpect
from harness import DEADLINE


class Terminal(pexpect.spawn):
    """`python -m MODULE ...` on a pseudo-terminal. `screen` is all that it has shown so far."""

    def __init__(self, module: str, *arguments: str, folder: Path | None = None) -> None:
        command = ["-m", module, *arguments]
        super().__init__(sys.executable, command, timeout=2 * DEADLINE, encoding="utf-8", cwd=folder)
        self.screen = ""

    def see(self, text: str) -> None:
        found = self.expect_exact([text, pexpect.EOF, pexpect.TIMEOUT]) == 0
        self.screen += self.before + (text if found else "")
        assert found, f"{text!r} did not appear:\n{self.screen}"

    def answer(self, prompt: str, key: str) -> None:
        self.see(prompt)
        self.send(key)

    def start_trial(self) -> None:
        self.answer("[h] home", "h")
        self.answer("[space] run", " ")

    def finish(self) -> int:
        """The exit status, once the program has ended."""
        self.expect(pexpect.EOF)
        self.screen += self.before
        self.wait()
        return self.exitstatus


@contextmanager
def terminal(module: str, *arguments: str, folder: Path | None = None) -> Iterator[Terminal]:
    opened = Terminal(module, *arguments, folder=folder)
    try:
        yield opened
    finally:
        print(opened.screen)
        if opened.isalive():
            opened.kill(signal.SIGKILL)
            opened.wait()
        opened.close()
