"""Writes that leave the old content or the new, whole, and one run's claim on an output folder.

All that is written starts in a hidden draft folder, whose writer holds a lock file beside it. The kernel
drops the lock with the process, so a draft whose lock is free is stale. A failed write raises an OSError
that names its goal.
"""

import errno
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pav_core.records.errors import PavError

_DRAFT = re.compile(r"\.(.*)\.[0-9a-f]+\.draft(?=(\.lock)?$)")
_DRAFT_NAME_LENGTH = 50
_FOLDER_LOCK = ".pav.lock"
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
        remove_stale_drafts(place.parent, place.name)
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
        remove_stale_drafts(folder, "files")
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

    The folder is made if need be, and then removed again if it stays empty. Claims do not nest. Only a run
    that must be alone needs one: bags can be written into a folder from any number of processes.
    """
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise PavError(f"{folder} is a file, where a folder is needed", "Choose another name") from None
    except OSError as error:
        raise PavError(f"Cannot make {folder}: {error.strerror}", "Choose another folder") from None
    try:
        with locked(folder, remedy):
            remove_stale_drafts(folder)
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def locked(folder: Path, remedy: str, patience: float = 0) -> Iterator[None]:
    """Hold the lock on `folder`. If another holds it for `patience` s, refuse and name that run."""
    with _lock(folder / _FOLDER_LOCK, patience) as is_held:
        if not is_held:
            raise PavError(f"{folder} is in use by {_holder(folder / _FOLDER_LOCK)}", remedy)
        yield


def remove_stale_drafts(folder: Path, name: str | None = None) -> None:
    """Remove the drafts of `name`, or all, that killed processes left. A live writer's draft stays."""
    for entry in os.listdir(folder):
        if (match := _DRAFT.match(entry)) and (name is None or match[1] == name[:_DRAFT_NAME_LENGTH]):
            with suppress(OSError), _lock(folder / f"{match[0]}.lock") as is_held:
                if is_held:
                    shutil.rmtree(folder / match[0], ignore_errors=True)


def sync(path: Path) -> None:
    """Return only once a file's content, or the names in a folder, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some shared folders cannot be synced.
            raise
    finally:
        os.close(descriptor)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@contextmanager
def _draft(folder: Path, name: str, goal: Path) -> Iterator[Path]:
    draft = folder / f".{name[:_DRAFT_NAME_LENGTH]}.{os.urandom(4).hex()}.draft"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Only a run that looks for stale drafts can hold this lock, and only for a moment.
        with _lock(Path(f"{draft}.lock"), patience=10):
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        if error.errno and draft.name in str(error.filename or draft):
            raise OSError(error.errno, error.strerror, str(goal)) from None
        raise


def _move_committed(folder: Path) -> None:
    if (committed := folder / _COMMITTED).is_dir():
        for file in list(committed.iterdir()):
            file.replace(folder / file.name)
        sync(folder)
        committed.rmdir()


@contextmanager
def _lock(path: Path, patience: float = 0) -> Iterator[bool]:
    """Whether the lock file `path` could be taken within `patience` s. Its holder removes it at the end."""
    from filelock import FileLock, Timeout  # Slow to import, and a policy's server does without it.

    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=patience, poll_interval=0.01)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        path.unlink(missing_ok=True)  # Whoever has it open finds that it is gone, and makes a new one.
        lock.release()


def _holder(lock: Path) -> str:
    """The run that holds a lock. The kernel does not tell of one in another container."""
    with suppress(OSError):
        pattern = rf"FLOCK +\w+ +WRITE +(\d+) +\w+:\w+:{lock.stat().st_ino} "
        if match := re.search(pattern, Path("/proc/locks").read_text()):
            words = Path(f"/proc/{match[1]}/cmdline").read_text(errors="replace").split("\0")
            if len(words) > 2 and Path(words[0]).name.startswith("python"):
                del words[0]
            command = " ".join([Path(words[0]).name, *words[1:]]).strip()
            return f"another run, process {match[1]}: {command[:120]!r}"
    return "another run"


def _as_bytes(content: bytes | str) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
