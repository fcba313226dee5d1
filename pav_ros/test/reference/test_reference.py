"""The reference pages against the sources that they are made from."""

import re
from pathlib import Path

import pytest

import pav_ros
from pav_core.control.selectors.registry import SELECTORS
from pav_ros.common.parameters import constraints, parameter_fields
from pav_ros.reference.parameters_page import MODELS
from pav_ros.reference.program import PAGES
from pav_ros.reference.tables import COMMAND

FOLDER = Path(__file__).parents[3] / "docs" / "reference"


@pytest.mark.parametrize("name", sorted({*PAGES, *(path.name for path in FOLDER.glob("*"))}))
def test_the_page_is_generated_and_current(name):
    assert (FOLDER / name).read_text() == PAGES[name](), f"Run: {COMMAND}"


def test_every_program_with_parameters_is_on_its_page():
    sources = Path(pav_ros.__file__).parent.glob("*/*.py")
    programs = {
        path.parent.name for path in sources if re.search(r"return run_(node|tool)\(", path.read_text())
    }
    assert programs == MODELS.keys() - {"Launch arguments"}


def test_every_selector_is_on_its_page():
    assert set(SELECTORS) <= set(re.findall(r"^### (\w+)$", PAGES["settings.md"](), re.MULTILINE))


@pytest.mark.parametrize("name", MODELS)
def test_each_parameter_has_a_description_and_each_number_a_range(name):
    for key, field in parameter_fields(MODELS[name]):
        assert field.description, key
        assert field.annotation not in (int, float) or constraints(field), key
