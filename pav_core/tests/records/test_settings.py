"""Settings files as editors and the clipboard leave them."""

from pathlib import Path

import pytest

from pav_core.records.errors import PavError
from pav_core.records.settings import read_mapping, read_yaml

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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than 100,000 values",
        ),
        ("&a [*a]", "more than 100,000 values"),
        ("[" * 5000, "nested more than 8 deep"),
        ("#" * 70_000, "larger than 64 KiB"),
        ("a: !!bool maybe", "maybe"),
    ],
    ids=["doubling", "endless", "deep", "long", "mistagged"],
)
def test_a_small_file_cannot_stand_for_a_huge_one(tmp_path: Path, text: str, cause: str) -> None:
    (path := tmp_path / "file.yaml").write_text(text)
    with pytest.raises(PavError, match=cause):
        read_yaml(path, aliases=True)


def test_aliases_are_for_files_that_programs_write(tmp_path: Path) -> None:
    (path := tmp_path / "file.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: 2}")
    assert read_yaml(path, aliases=True)["b"] == {"x": 1, "y": 2}
    with pytest.raises(PavError, match=r"alias \*a"):
        read_mapping(path)
