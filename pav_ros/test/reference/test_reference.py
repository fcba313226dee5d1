"""The parameter reference against the models that the nodes read."""

import re
from pathlib import Path

import pytest

import pav_ros
from pav_ros.common.parameters import constraints, parameter_fields
from pav_ros.reference.program import MODELS, page

PAGE = Path(__file__).parents[3] / "docs" / "parameters.md"


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "Run: python -m pav_ros.reference > docs/parameters.md"


def test_every_program_with_parameters_is_on_it():
    sources = Path(pav_ros.__file__).parent.glob("*/*.py")
    programs = {
        path.parent.name for path in sources if re.search(r"return run_(node|tool)\(", path.read_text())
    }
    assert programs == MODELS.keys() - {"Launch arguments"}


@pytest.mark.parametrize("name", MODELS)
def test_each_parameter_has_a_description_and_each_number_a_range(name):
    for key, field in parameter_fields(MODELS[name]):
        assert field.description, key
        assert field.annotation not in (int, float) or constraints(field), key
