"""Writes under `kill -9` and a full disk, and two runs with one folder."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

import pytest

from pav_core.records import files
from pav_core.records.errors import PavError
from pav_core.records.files import claim, current_file, new_folder, replace_file, replace_files, replacing

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
NAMES = ("card", "weights", "scorer")


def killed_at(line, work):
    """Run `work` in a child, killed at the helper's `line`-th executed line; False if it ends first."""
    if not (pid := os.fork()):
        lines = count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == line:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace if frame.f_code.co_filename == files.__file__ else None

        sys.settrace(trace)
        try:
            work()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_kill_at_any_moment_leaves_all_the_old_files_or_all_the_new(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # A kill, unlike a power cut, loses no written page.
    (tmp_path / "notes").write_text("mine")
    seen, half_moved = set(), 0
    for line in count(0, 3):
        replace_files(tmp_path, dict.fromkeys(NAMES, "old"))
        assert sorted(os.listdir(tmp_path)) == sorted([*NAMES, "notes"])
        killed = killed_at(line, lambda: replace_files(tmp_path, dict.fromkeys(NAMES, "new")))
        (content,) = {current_file(tmp_path, name).read_text() for name in NAMES}
        seen.add(content)
        half_moved += len({(tmp_path / name).read_text() for name in NAMES}) > 1
        replace_file(tmp_path / "card", "tuned")
        assert [(tmp_path / name).read_text() for name in NAMES] == ["tuned", content, content]
        if not killed:
            break
    assert seen == {"old", "new"}
    assert half_moved


def test_a_failed_write_keeps_the_old_content_and_names_the_file(tmp_path):
    replace_files(tmp_path, dict.fromkeys(NAMES, "old"))
    with file_size_limit(100):
        with pytest.raises(OSError, match=f"File too large: '{tmp_path}/card'"):
            replace_file(tmp_path / "card", bytes(101))
        with pytest.raises(OSError, match=f"File too large: '{tmp_path}'"):
            replace_files(tmp_path, {"card": "new", "weights": bytes(101)})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(NAMES, "old")


def test_a_link_a_mode_and_a_pipe_stay_what_they_are(tmp_path):
    replace_file(report := tmp_path / "new folder" / "report", "old")
    report.chmod(0o600)
    (tmp_path / "latest.html").symlink_to(report)
    with replacing(tmp_path / "latest.html") as draft:
        draft.write_text(draft.suffix)
    assert (report.read_text(), report.stat().st_mode & 0o777) == (".html", 0o600)
    reading, writing = os.pipe()
    replace_file(tmp_path / f"/dev/fd/{writing}", "Würfel")
    assert os.read(reading, 100).decode() == "Würfel"
    os.close(reading), os.close(writing)


def test_a_second_run_names_the_first_and_clears_up_after_its_death(tmp_path):
    program = (
        "import sys, pathlib; from pav_core.records.files import *; out = pathlib.Path(sys.argv[1])\n"
        "with claim(out), new_folder(out / 'bag'): print(flush=True); input()"
    )
    (tmp_path / "first_run.py").write_text(program)
    words = [sys.executable, tmp_path / "first_run.py", out := tmp_path / "out"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(PavError, match=f"another run, process {first.pid}: 'first_run.py "), claim(out):
            pass
        first.kill()
    assert len(list(out.glob(".bag.*.draft"))) == 1
    with new_folder(out / "live") as draft, claim(out):
        assert [path for path in out.iterdir() if path.is_dir()] == [draft]
    assert os.listdir(out) == ["live"]


def test_a_claim_leaves_no_trace(tmp_path):
    with claim(tmp_path / "out"):
        assert (tmp_path / "out").is_dir()
    with claim(tmp_path):
        pass
    assert os.listdir(tmp_path) == []
