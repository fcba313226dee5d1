"""Packages that only some jobs need. Each job has an extra of its name in pyproject.toml."""

from collections.abc import Iterator
from contextlib import contextmanager

from pav_core.records.errors import PavError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: a missing package becomes one line with the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PavError(
            f"This needs the package {(error.name or '').partition('.')[0]}, which is not installed",
            f"In PAV's repository, run: pip install './pav_core[{extra}]'",
        ) from None
