"""Settings from two places, one of which outranks the other."""

import logging

from hypothesis import given, settings
from hypothesis import strategies as st

from pav_core.records.given import Given, flattened, nested

NAMES = ["dry_run", "safety.step", "safety.workspace.x_min", "safety.workspace.table_height"]
VALUES = st.dictionaries(st.sampled_from(NAMES), st.integers(0, 2))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES, VALUES)
def test_each_value_takes_effect_or_is_told(written, typed):
    told, handler = [], logging.Handler()
    handler.emit = lambda record: told.append(record.args[0])
    logger = logging.getLogger("pav_core.records.given")
    logger.addHandler(handler)
    merged = Given(nested(written), "in the file")
    merged.outrank(Given.of_words(f"{name}:={value}" for name, value in typed.items()))
    logger.removeHandler(handler)
    assert {name: int(value) for name, value in flattened(nested(merged.values))} == written | typed
    assert set(told) == {name for name in written if typed.get(name, written[name]) != written[name]}
