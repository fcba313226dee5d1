"""Every module, name and parameter of the last release.

A line of released_names.txt holds a module and its names. `=` marks a parameter that could be left out.
"""

import inspect
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

LINES = (Path(__file__).parents[3] / "test_support" / "released_names.txt").read_text().splitlines()
RELEASED = {module: names for module, *names in map(str.split, LINES)}
NEEDING_MORE = {
    "pav_core.policies.serving.lerobot": "lerobot",
    "pav_core.policies.serving.openpi": "openpi",
    "pav_ros.launching.description": "launch_ros",
}


def check_calls(function, released):
    """Calls with the fewest and the most arguments still bind, and to the same parameters."""
    positional, _, keyword = (part.replace(",", " ").split() for part in released.partition("*"))
    parameters = inspect.signature(function).parameters
    signature = inspect.Signature([one for name, one in parameters.items() if name != "self"])
    names = [name.rstrip("=") for name in positional]
    bound = signature.bind(*names, **{name.rstrip("="): None for name in keyword}).arguments
    assert [bound.get(name) for name in names] == names
    if not any(one.kind is one.VAR_POSITIONAL for one in parameters.values()):
        signature.bind(**{name: None for name in positional + keyword if not name.endswith("=")})


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_module_has_its_names_and_takes_its_arguments(path):
    if path in NEEDING_MORE and not find_spec(NEEDING_MORE[path]):
        source = Path(find_spec(path).origin).read_text()
        assert all(name.partition("(")[0].rpartition(".")[2] in source for name in RELEASED[path])
        return
    module = import_module(path)
    for entry in RELEASED[path]:
        name, is_called, parameters = entry.rstrip(")").partition("(")
        found = reduce(getattr, name.split("."), module)
        if is_called:
            check_calls(found, parameters)


def test_a_module_that_moved_whole_is_the_same_module():
    from pav_core import errors
    from pav_core.records import errors as moved

    assert errors is moved
    assert moved.__name__ == moved.__spec__.name == "pav_core.records.errors"


def test_a_star_takes_the_names_from_each_new_home():
    names = {}
    exec("from pav_core.execution.robots import *", names)
    assert {"PANDA", "Robot", "CONTROL_RATE"} <= names.keys()


def test_what_never_existed_is_still_missing():
    with pytest.raises(ImportError):
        from pav_core.execution.robots import UR5  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        import_module("pav_ros.lab.bench")
