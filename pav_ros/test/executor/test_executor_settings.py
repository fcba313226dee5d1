"""The executor's parameters, as users type them."""

from pathlib import Path

import pytest

from pav_core.records.errors import PavError
from pav_core.records.given import nested
from pav_core.records.settings import parse_settings
from pav_ros.executor.settings import ExecutorSettings


def parse(**flat: object) -> ExecutorSettings:
    return parse_settings(ExecutorSettings, nested(flat), "test")


def test_dotted_names_and_any_letter_case_are_understood() -> None:
    settings = parse(robot=" FR3", **{"safety.workspace.table_height": 0, "safety.max_target_step": 0.1})
    assert (settings.robot, settings.safety.max_target_step) == ("fr3", 0.1)
    assert settings.safety.workspace.table_height == 0


def test_paths_become_absolute_and_a_shipped_profile_keeps_its_name(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    for folder in ("trained", "droid"):
        (tmp_path / folder).mkdir()
    settings = parse(verifier="trained", policy_profile="droid")
    assert (settings.verifier, settings.policy_profile) == (str(tmp_path / "trained"), "droid")
    assert parse().verifier == ""


def test_a_home_pose_in_degrees_is_refused() -> None:
    with pytest.raises(PavError, match="home puts panda_joint2 at -45"):
        parse(home=[0, -45, 0, -135, 0, 90, 45]).home_of(parse().load_robot())


def test_a_prefix_renames_the_joints_and_cannot_lend_them_another_model_s_limits() -> None:
    assert parse(robot="fr3", joint_prefix="fr3v2").load_robot().joint_names[0] == "fr3v2_joint1"
    with pytest.raises(PavError, match="names a fr3, and robot is panda"):
        parse(joint_prefix="fr3v2")


def test_the_defaults_are_safe_for_a_real_arm() -> None:
    settings = parse(robot="fr3")
    assert (settings.policy, settings.speed_scale) == ("", 0.25)
    with pytest.raises(PavError, match="table_height is not set"):
        settings.require_table()
    parse(simulated=True).require_table()
    parse(dry_run=True).require_table()


@pytest.mark.parametrize(("typed", "height"), [(0, 0), ("-0.1", -0.1), ("none", "none"), (" None", "none")])
def test_a_table_is_stated_as_a_height_or_as_none(typed: object, height: object) -> None:
    settings = parse(**{"safety.workspace.table_height": typed})
    settings.require_table()
    assert settings.safety.workspace.table_height == height


@pytest.mark.parametrize("typed", [False, True, "no", "0,05", "nan", 20])
def test_anything_else_is_no_table_height(typed: object) -> None:
    with pytest.raises(PavError, match="write a height from -2 to 2 m, or none"):
        parse(**{"safety.workspace.table_height": typed})
