"""The results' error codes, and what a client of the first release makes of such a result."""

from rclpy.serialization import serialize_message
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pav_core.records.errors import ErrorCode
from pav_msgs.action import ExecuteTask, Home


def test_the_action_names_every_code() -> None:
    constants = {
        name: getattr(ExecuteTask.Result, name) for name in dir(type(ExecuteTask.Result)) if name.isupper()
    }
    assert {name: value for name, value in constants.items() if not name.startswith("_")} == {
        code.name: code.value for code in ErrorCode
    }


def test_the_first_release_s_fields_come_first_and_goals_are_unchanged() -> None:
    types = get_typestore(Stores.EMPTY)
    fields = "string episode_id\nstring outcome\nstring reason\nint32 steps\nint32 queries"
    types.register(get_types_from_msg(fields, "old/msg/Result"))
    result = ExecuteTask.Result(
        episode_id="e", outcome="aborted", reason="why", steps=3, queries=1, error_code=10
    )
    old = types.deserialize_cdr(serialize_message(result), "old/msg/Result")
    assert (old.episode_id, old.outcome, old.reason, old.steps, old.queries) == ("e", "aborted", "why", 3, 1)
    assert list(Home.Result.get_fields_and_field_types()) == ["success", "reason", "error_code"]
    goal = "task instruction selector max_steps seed initial_state_id"
    assert (list(ExecuteTask.Goal.get_fields_and_field_types()), Home.Goal.get_fields_and_field_types()) == (
        goal.split(),
        {},
    )
