"""Labels to and from CSV, as spreadsheets save it."""

import csv
import io
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pav_core.records.episode import DISCARDED, LABELLED, Outcome
from pav_core.records.errors import PavError
from pav_core.records.files import replacing
from pav_core.rollouts.bag import Bag, read_bag
from pav_core.rollouts.folder import find_bags, read_and_report
from pav_core.rollouts.labels import needs_label, parse_label, write_label

MAX_SHEET_BYTES = 8 * 2**20
_MAX_TITLE_LINES = 100
_ID_COLUMNS = ("episode_id", "episode", "episode_index", "id")
_BAG_COLUMNS = ("bag", "path", "folder")
_LABEL_COLUMNS = ("label", "outcome", "result", "success")
_ANSWERS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], "success") | dict.fromkeys(
    ["0", "0.0", "false", "no", "n"], "failure"
)
"""Understood only under the heading `success`, where they cannot mean the opposite."""
_SPELLINGS = {"discarded": "discard", "fail": "failure", "unlabeled": "unlabelled"}
_log = logging.getLogger(__name__)


class Row(NamedTuple):
    line: int
    keys: list[str]
    """Its cells in the columns of the episode and the bag."""
    outcome: Outcome
    may_be_comment: bool = False
    """It starts with #. If it names no episode, it is one."""


class _Episode(NamedTuple):
    bag: Path
    episode_id: str


def export_labels(folder: Path, sheet: Path) -> int:
    """Write a row for each episode, and return how many. The label is empty if the user gave none."""
    rows = [["episode_id", "label", "bag", "task", "instruction", "steps", "reason"]]
    for path in sorted(find_bags([folder])):
        for episode in read_and_report(path).episodes:
            record, info = episode.record, episode.record.info
            label: str = record.outcome if record.outcome in LABELLED else ""
            if record.reason == DISCARDED:
                label = "discard"
            texts = [info.episode_id, label, _bag_name(path, folder), info.task, info.instruction]
            rows.append([*map(_as_text, texts), str(len(record.steps)), _as_text(record.reason)])
    if len(rows) == 1:
        raise PavError(f"No episode in {folder}", "Check the path")
    # The byte order mark is what makes Excel read UTF-8. Quotes keep a cell whole under any separator.
    with (
        replacing(sheet) as draft,
        draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return len(rows) - 1


def import_labels(folder: Path, sheet: Path) -> tuple[int, int]:
    """Return how many episodes the sheet labels, and how many of them it changes.

    Nothing is written unless every row is in order.
    """
    rows = read_labels(sheet)
    named = _episodes_by_name(folder)
    wanted: dict[Path, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        found = set.intersection(*(named.get(_comparable(key), set()) for key in row.keys))
        if not found and row.may_be_comment:
            _tell_of_comment(sheet, row.line)
            continue
        if len(found) != 1:
            raise PavError(
                f"{sheet}, line {row.line}: {' in '.join(map(repr, row.keys)):.200} names "
                f"{len(found)} episodes of {folder}",
                "Start from the sheet that `pav export-labels` writes",
            )
        path, episode_id = found.pop()
        if (earlier := wanted[path].setdefault(episode_id, row)).outcome != row.outcome:
            raise PavError(f"{sheet}: lines {earlier.line} and {row.line} label one episode", "Remove one")
    changed = [path for path in wanted if _changes(read_bag(path), wanted[path])]
    count = 0
    for bag in map(read_bag, changed):
        for episode_id in _changes(bag, wanted[bag.path]):
            write_label(bag, bag.episode(episode_id), wanted[bag.path][episode_id].outcome)
            count += 1
    return sum(map(len, wanted.values())), count


def read_labels(sheet: Path) -> list[Row]:
    """The rows that hold a label."""
    if not (rows := list(_read_rows(sheet))):
        raise PavError(f"{sheet} holds no label", "Fill in its label column")
    return rows


def _tell_of_comment(sheet: Path, line: int) -> None:
    _log.warning("%s, line %d starts with # and labels no episode, so it is taken as a comment.", sheet, line)


def _changes(bag: Bag, rows: dict[str, Row]) -> list[str]:
    return [key for key, row in rows.items() if needs_label(bag, bag.episode(key), row.outcome)]


def _episodes_by_name(folder: Path) -> dict[str, set[_Episode]]:
    named: dict[str, set[_Episode]] = defaultdict(set)
    for path in find_bags([folder]):
        for stored in read_and_report(path).episodes:
            episode = _Episode(path, stored.record.info.episode_id)
            for name in (episode.episode_id, path.name, _bag_name(path, folder), path, path.absolute()):
                named[_comparable(str(name))].add(episode)
    return named


def _bag_name(path: Path, folder: Path) -> str:
    """`./` tells a bag at the top from one of the same name further down."""
    return f"./{path.relative_to(folder)}" if folder in path.parents else path.name


def _read_rows(sheet: Path) -> Iterator[Row]:
    with sheet.open("rb") as file:
        content = file.read(MAX_SHEET_BYTES + 1)
    if len(content) > MAX_SHEET_BYTES:
        raise PavError(f"{sheet} is larger than {MAX_SHEET_BYTES >> 20} MiB", "Name a sheet of labels")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise PavError(f"{sheet} is not UTF-8 text", 'Save it as "CSV UTF-8"')
    lines = io.StringIO(text, newline=None).readlines()
    header_line, separator, header = _find_header(lines, sheet)
    present = ([name for name in names if name in header] for names in (_ID_COLUMNS, _BAG_COLUMNS))
    keys = [header.index(names[0]) for names in present if names]
    labels = [index for index, name in enumerate(header) if name in _LABEL_COLUMNS]
    if len(labels) > 1:
        names = " and ".join(header[index] for index in labels)
        raise PavError(f"{sheet} has the columns {names}", "Keep only one that holds labels")
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for written in reader:
            line, cells = header_line + reader.line_num, [cell.strip() for cell in written]
            if not any(cells) or _headings(cells) == header:
                continue
            # A note such as `#2 slipped` starts a row as well as a comment does.
            if (may_be_comment := cells[0].startswith("#")) and not any(cells[1:]):
                continue
            if len(cells) == 1 and re.search("[,;\t|]", cells[0]):
                raise PavError(
                    f"{sheet}, line {line}: its separator is not {separator!r}", "Use one throughout"
                )
            cells += [""] * len(header)
            if label := cells[labels[0]].lower():
                label = (_ANSWERS if header[labels[0]] == "success" else {}).get(label, label)
                try:
                    outcome = parse_label(_SPELLINGS.get(label, label))
                except PavError as error:
                    if may_be_comment:
                        _tell_of_comment(sheet, line)
                        continue
                    raise PavError(f"{sheet}, line {line}: {error.cause}", error.remedy) from None
                yield Row(
                    line, [cells[index] for index in keys if cells[index]] or [""], outcome, may_be_comment
                )
    except csv.Error as error:
        raise PavError(
            f"{sheet}, line {header_line + reader.line_num}: {error}", "Check its quotes"
        ) from None


def _find_header(lines: list[str], sheet: Path) -> tuple[int, str, list[str]]:
    """Its line number, the separator and the headings. Whatever stands above it is a title."""
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], start=1):
        for separator in ",;\t|":
            header = _headings(line.split(separator))
            if {*header} & {*_ID_COLUMNS, *_BAG_COLUMNS} and {*header} & {*_LABEL_COLUMNS}:
                cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
                return number, separator, _headings(cells)
    first = next((line.strip() for line in lines if line.strip()), "")
    raise PavError(
        f"{sheet} has no row that names the columns episode_id and label; it starts {first[:60]!r}",
        "Add one, and save the sheet as CSV",
    )


def _headings(cells: list[str]) -> list[str]:
    return [
        re.sub(r"[\W_]+", "_", cell.lower()).strip("_").replace("episodeid", "episode_id") for cell in cells
    ]


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula; after an apostrophe it is text."""
    cell = "".join(letter if letter.isprintable() else " " for letter in cell)
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@", "#")) else cell


def _comparable(name: str) -> str:
    return _as_text(name).lstrip("'").strip().rstrip("/").casefold()
