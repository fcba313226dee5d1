"""Writes that leave the old content or the new, whole, and one run's claim on an output folder.

All that is written starts in a hidden draft folder, which its writer keeps locked. The kernel drops the lock
with the process, so a draft that can be locked is stale. A failed write raises an OSError naming its goal.
"""

import errno
import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep

from pav_core.records.errors import PavError

_DRAFT = re.compile(r"\.(.*)\.[0-9a-f]+\.draft")
_DRAFT_NAME_LENGTH = 50
_COMMITTED = ".committed"
"""Holds the files of a `replace_files` that has taken effect, until each has been moved to its place."""


def replace_file(path: Path, content: bytes | str) -> None:
    """Write so that a crash leaves either the old file or the new one. Text is written as UTF-8."""
    with replacing(path) as draft:
        draft.write_bytes(_as_bytes(content))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path of the same name to write to. The file there replaces `path` if the block ends without error."""
    if path.exists() and not path.is_file():  # A pipe or /dev/stdout has no old content to lose.
        yield path
        return
    place = path.resolve()
    with _draft(place.parent, place.name, path) as draft:
        _remove_stale_drafts(place.parent, place.name)
        _move_committed(place.parent)
        yield (file := draft / path.name)
        with suppress(OSError):
            shutil.copymode(place, file)
        sync(file)
        file.replace(place)
        sync(place.parent)


def replace_files(folder: Path, contents: Mapping[str, bytes | str]) -> None:
    """Replace all these files of `folder` or none, as seen through `current_file`. Its others stay."""
    with _draft(folder, "files", folder) as draft:
        _remove_stale_drafts(folder, "files")
        _move_committed(folder)
        for name, content in contents.items():
            (draft / name).write_bytes(_as_bytes(content))
            sync(draft / name)
        sync(draft)
        draft.rename(folder / _COMMITTED)
        sync(folder)
        _move_committed(folder)


def current_file(folder: Path, name: str) -> Path:
    """Where to read a file of `replace_files`, even if that was killed between two files."""
    committed = folder / _COMMITTED / name
    return committed if committed.exists() else folder / name


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` if the block ends without error. Nothing waits for the disk."""
    with _draft(path.parent, path.name, path) as draft:
        yield draft
        draft.rename(path)


@contextmanager
def claim(folder: Path, remedy: str = "Wait for it to end, or give --out another folder") -> Iterator[None]:
    """Keep other runs out of an output folder, and remove the drafts that killed runs left there.

    The folder is made if need be, and then removed again if it stays empty. Claims do not nest.
    """
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise PavError(f"{folder} is a file, where a folder is needed", "Choose another name") from None
    except OSError as error:
        raise PavError(f"Cannot make {folder}: {error.strerror}", "Choose another folder") from None
    with locked(folder, remedy):
        _remove_stale_drafts(folder)
        try:
            yield
        finally:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()


@contextmanager
def locked(folder: Path, remedy: str, patience: float = 0) -> Iterator[None]:
    """Hold the lock on `folder`. If another holds it for `patience` s, refuse and name that run."""
    deadline = monotonic() + patience
    with _opened(folder) as descriptor:
        while not _lock(descriptor):
            if monotonic() >= deadline:
                raise PavError(f"{folder} is in use by {_holder(descriptor)}", remedy)
            sleep(0.01)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing would leave it to any forked child.


def sync(path: Path) -> None:
    """Return only once a file's content, or the names in a folder, are on the disk."""
    with _opened(path) as descriptor:
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some shared folders cannot be synced.
                raise


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@contextmanager
def _draft(folder: Path, name: str, goal: Path) -> Iterator[Path]:
    while True:
        draft = folder / f".{name[:_DRAFT_NAME_LENGTH]}.{os.urandom(4).hex()}.draft"
        try:
            with ExitStack() as held:
                draft.mkdir(parents=True)
                try:
                    descriptor = held.enter_context(_opened(draft))
                except FileNotFoundError:
                    continue  # As below.
                if _lock(descriptor) and draft.exists():  # Or else another run took it for a stale one.
                    yield draft
                    return
        except OSError as error:
            if error.errno and draft.name in str(error.filename or draft):
                raise OSError(error.errno, error.strerror, str(goal)) from None
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _remove_stale_drafts(folder: Path, name: str | None = None) -> None:
    """Those of `name`, or all."""
    for entry in os.listdir(folder):
        if (match := _DRAFT.fullmatch(entry)) and (name is None or match[1] == name[:_DRAFT_NAME_LENGTH]):
            with suppress(OSError), _opened(folder / entry) as descriptor:
                if _lock(descriptor):
                    shutil.rmtree(folder / entry)


def _move_committed(folder: Path) -> None:
    if (committed := folder / _COMMITTED).is_dir():
        for file in list(committed.iterdir()):
            file.replace(folder / file.name)
        sync(folder)
        committed.rmdir()


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> str:
    """The run that holds a lock. The kernel does not tell of one in another container."""
    with suppress(OSError):
        pattern = rf"FLOCK +\w+ +WRITE +(\d+) +\w+:\w+:{os.fstat(descriptor).st_ino} "
        if match := re.search(pattern, Path("/proc/locks").read_text()):
            words = Path(f"/proc/{match[1]}/cmdline").read_text(errors="replace").split("\0")
            if len(words) > 2 and Path(words[0]).name.startswith("python"):
                del words[0]
            command = " ".join([Path(words[0]).name, *words[1:]]).strip()
            return f"another run, process {match[1]}: {command[:120]!r}"
    return "another run"


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
