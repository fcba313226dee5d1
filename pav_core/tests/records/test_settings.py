"""Settings files as editors and the clipboard leave them."""

from pathlib import Path

import pytest

from pav_core.records.errors import PavError
from pav_core.records.settings import read_mapping

TEXT = "instruction: pose le cube à gauche\nsafety:\n  max_target_step: 0.1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_no_break_spaces_are_spaces(tmp_path: Path, encoding: str) -> None:
    path = tmp_path / "pasted.yaml"
    path.write_text(TEXT.replace(" ", "\N{NO-BREAK SPACE}"), encoding)
    assert read_mapping(path) == {"instruction": "pose le cube à gauche", "safety": {"max_target_step": 0.1}}


def test_a_legacy_encoding_is_named_as_the_cause(tmp_path: Path) -> None:
    path = tmp_path / "notepad.yaml"
    path.write_text(TEXT, "cp1252")
    with pytest.raises(PavError, match="not UTF-8"):
        read_mapping(path)
