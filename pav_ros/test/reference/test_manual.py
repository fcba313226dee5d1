"""The manual's links lead somewhere, and the programs take its commands."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from pav_core.cli.main import parse
from pav_ros.common.parameters import parameter_fields
from pav_ros.reference.parameters_page import MODELS

ROOT = Path(__file__).parents[3]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples/README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    inline = (child for token in parsed(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and not re.match(r"\w+:", target)]


def anchors(page):
    """As GitHub makes them."""
    tokens = parsed(page)
    headings = (
        tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"
    )
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_each_page_can_be_reached_from_another():
    linked = {(page.parent / link.partition("#")[0]).resolve() for page in PAGES for link in links(page)}
    assert not [
        page for page in PAGES[1:] if not {page.resolve(), page.parent.resolve()} & linked - {ROOT / "docs"}
    ]


def test_the_pages_that_messages_and_comments_name_exist():
    sources = [*ROOT.glob("pav_*/pav_*/**/*.py"), *ROOT.glob("pav_ros/config/*")]
    named = {name for source in sources for name in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text())}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


def commands(start):
    """What follows `start` in the lines of the manual's code blocks."""
    for page in PAGES:
        blocks = (token.content for token in parsed(page) if token.type in ("fence", "code_block"))
        for line in "".join(blocks).replace("\\\n", " ").splitlines():
            if found := re.match(rf"(?:\w+=\S+ )?(?:{start})(.*)", line):
                yield pytest.param(found[1], id=f"{page.name}: {found[1][:40]}")


@pytest.mark.parametrize("line", commands(r"(?:\.venv/bin/)?pav (?!--help)"))
def test_pav_takes_each_command(line):
    words = shlex.split(line.replace("$PUSHT", "--task pusht"), comments=True)
    assert parse(words).command == words[0]


@pytest.mark.parametrize("line", commands(r"ros2 (?:run|launch) pav_ros |python -m pav_ros\."))
def test_each_ros_program_has_the_parameters_that_the_manual_gives_it(line):
    program, *words = shlex.split(line, comments=True)
    is_launch = program == "bringup" or (ROOT / "launch" / program).is_file()
    known = dict(parameter_fields(MODELS["Launch arguments" if is_launch else program]))
    assert {word.partition(":=")[0] for word in words if ":=" in word} <= known.keys()
