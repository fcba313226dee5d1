"""Packages that only some jobs need. Each job has an extra of its name in pyproject.toml."""

from collections.abc import Iterator
from contextlib import contextmanager

from pav_core.records.errors import PavError


class MissingPackage(PavError):
    name: str


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: a missing package becomes one line with the command that installs it.

    The outermost block names the extra, since that includes what the imported modules need.
    """
    try:
        yield
    except (ModuleNotFoundError, MissingPackage) as error:
        name = (error.name or "").partition(".")[0]
        missing = MissingPackage(
            f"This needs the package {name}, which is not installed",
            f"In PAV's repository, run: pip install './pav_core[{extra}]'",
        )
        missing.name = name
        raise missing from None
