"""From launch arguments and parameter files to what each node is given."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pav_core.records.errors import PavError
from pav_ros.common import dds
from pav_ros.launching.arguments import read_arguments
from pav_ros.launching.graph import describe

EXAMPLE = Path(__file__).parents[2] / "config" / "fr3.yaml"
SIMULATED = {
    "simulated": True,
    "policy": "builtin",
    "speed_scale": 1,
    "needs_bridge": True,
    "needs_recorder": True,
}


def graph(*words: str, task: str = "place_cube") -> dict[str, dict[str, object]]:
    """Each program's parameters and remappings."""
    rules = {}
    for program in describe(task, *read_arguments(list(words))):
        pairs = (word.split(":=", 1) for word in program.arguments if ":=" in word)
        rules[program.name] = {name: YAML(typ="safe").load(value) for name, value in pairs}
    return rules


def from_file(folder: Path, text: str, *words: str) -> dict[str, dict[str, object]]:
    (folder / "rig.yaml").write_bytes(text.encode())
    return graph(f"params:={folder / 'rig.yaml'}", *words)


def test_a_simulated_run_reaches_no_real_driver() -> None:
    nodes = graph("episodes:=3", "seed:=12", "rollouts:=2025", task="press_button")
    assert nodes["franka_sim"] == {"task": "press_button", "seed": 12}
    assert nodes["series"] == {"episodes": 3, "seed": 12}
    assert nodes["executor"] == {"task": "press_button", "robot": "panda"} | SIMULATED
    assert nodes["franka_bridge"]["robot"] == "sim"
    assert nodes["recorder"]["rollouts"] == "2025"


@pytest.mark.parametrize(
    ("words", "topic"),
    [
        (["robot:=panda"], "/panda_arm_controller/joint_trajectory"),
        (["robot:=FR3"], "/fr3_arm_controller/joint_trajectory"),
        (["robot:=fr3", "driver_namespace:=/NS_1/", "controller:=arm"], "/NS_1/arm/joint_trajectory"),
    ],
)
def test_a_real_run_sends_targets_to_the_controller_and_no_goal(words: list[str], topic: str) -> None:
    nodes = graph(*words)
    assert set(nodes) == {"franka_bridge", "executor", "recorder", "monitor"}
    assert nodes["executor"]["/pav/joint_targets"] == topic
    assert not {"simulated", "policy", "speed_scale"} & nodes["executor"].keys()


def test_the_table_and_the_hands_stroke_are_launch_arguments(tmp_path: Path) -> None:
    nodes = graph("robot:=fr3", "table_height:=0.02", "gripper_width:=0.072")
    assert nodes["executor"]["safety.workspace.table_height"] == 0.02
    assert nodes["executor"]["gripper_width"] == nodes["franka_bridge"]["gripper_width"] == 0.072
    assert from_file(tmp_path, "table_height: None")["executor"]["safety.workspace.table_height"] == "none"
    assert "safety.workspace.table_height" not in graph(f"params:={EXAMPLE}")["executor"]


def test_a_file_of_the_first_release_keeps_its_table(tmp_path: Path) -> None:
    text = "robot: fr3\nexecutor:\n  safety:\n    workspace:\n      table_height: 0.0\n"
    assert from_file(tmp_path, text)["executor"]["safety.workspace.table_height"] == 0
    assert from_file(tmp_path, text, "table_height:=0.1")["executor"]["safety.workspace.table_height"] == 0.1


def test_every_node_that_reads_joints_gets_their_prefix() -> None:
    nodes = graph("robot:=fr3", "joint_prefix:=fr3v2")
    assert {nodes[name]["joint_prefix"] for name in ("executor", "franka_bridge", "monitor")} == {"fr3v2"}


def test_the_recorder_follows_the_executor_to_other_cameras(tmp_path: Path) -> None:
    nodes = from_file(tmp_path, "executor: {side_camera: /zed}", "front_camera:=/d435/compressed")
    assert nodes["recorder"]["camera_topics"] == ["/d435/compressed", "/camera/wrist/image_raw", "/zed"]


def test_the_command_line_outranks_the_example_file_and_says_so(caplog) -> None:
    executor = graph(f"params:={EXAMPLE}", "speed_scale:=0.1", "robot:=fr3")["executor"]
    assert caplog.messages == [
        f"executor.speed_scale is 0.1 on the command line, in place of 0.25 at the top of {EXAMPLE}"
    ]
    assert (executor["speed_scale"], executor["selector"]) == (0.1, "fixed:10")
    assert (executor["robot"], executor["safety.max_tracking_error"]) == ("fr3", 0.2)


@pytest.mark.parametrize(
    "text",
    [
        "dry_run: true\nexecutor:\n  safety:\n    max_target_step: 0.1\n",
        "\ufeffDry-Run: yes\r\n\r\nExecutor:\r\n  Safety.Max_Target_Step: .1\r\n",
        "/executor:\n  ros__parameters:\n    dry_run: true\n    safety: {max_target_step: 1e-1}\n",
        '{"/**/executor": {"ros__parameters": {"dry_run": true, "safety.max_target_step": 0.1}}}',
    ],
)
def test_a_parameter_file_may_be_written_in_several_ways(tmp_path: Path, text: str) -> None:
    expected = {"task": "place_cube", "robot": "panda", "dry_run": True, "safety.max_target_step": 0.1}
    assert from_file(tmp_path, text)["executor"] == expected | SIMULATED


def test_whole_numbers_among_fractions_are_given_as_ros_needs_them(tmp_path: Path) -> None:
    home = from_file(tmp_path, "executor: {home: [0, -0.8, 0, -2, 0, 1.6, 1]}")["executor"]["home"]
    assert str(home) == "[0.0, -0.8, 0.0, -2.0, 0.0, 1.6, 1.0]"


@pytest.mark.parametrize(
    ("text", "word", "cause"),
    [
        ("rviz: false", "dryrun:=true", "nearest: 'dry_run'"),
        ("rviz: false", "dry_run=true", "Write name:=value"),
        ("rviz: false", "dry_run:=maybe", "dry_run"),
        ("rviz: false", "robot:=ur5", "fr3, panda, so101, ur5e"),
        ("table_height: false", "", "write a height"),
        ("rviz: false", "episodes:=-1", "episodes"),
        ("rviz: false", "controller:=arm", "does not apply to robot:=sim"),
        ("robot: fr3", "episodes:=1", "never moves without a goal"),
        ("exector:\n  speed_scale: 0.1", "", "'exector' is no node's section"),
        ("/**:\n  ros__parameters: {speed_scale: 0.1}", "", "no node's section"),
        ("executor:\nmax_camera_age: 1", "", "Indent a node's parameter"),
        ("executor: {robot: fr3}", "", "concerns every node"),
        ("executor: {simulated: true}", "robot:=fr3", "follows from robot:=sim"),
        ("", "robot:=fr3", "is empty"),
        ("dry_run:", "", "has no value"),
        ("executor:\n  dry_run:", "", "has no value"),
        ("executor: {}\n/executor: {}", "", "twice"),
        ("rviz: false", "params:=", "params:= has no value"),
        ("dry_run: true", "dry_run:=", "dry_run:= has no value"),
        ("robot: fr3", "driver_namespace:=", "driver_namespace:= has no value"),
        ("executor: {safety: {max_target_step: 0.1}, safety.max_target_step: 1}", "", "twice"),
        ("task: fold\ninstruction: fold it", "task:=wipe", "instruction is for task fold"),
        ("rviz: false", "task:=place_cub", "Choose from place_cube"),
    ],
)
def test_what_ros_would_pass_over_is_refused(tmp_path: Path, text: str, word: str, cause: str) -> None:
    with pytest.raises(PavError) as refusal:
        from_file(tmp_path, text, *word.split())
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("node", "name", "top", "inner"),
    [
        ("executor", "dry_run", "false", "true"),
        ("executor", "speed_scale", "1", "0.25"),
        ("recorder", "rollouts", "a", "b"),
        ("franka_sim", "seed", "1", "2"),
    ],
)
def test_two_values_in_one_file_are_refused_with_both_places(tmp_path, node, name, top, inner):
    with pytest.raises(
        PavError, match=f"(?i){name} is given twice: {top} at the top .* {inner} under {node}"
    ):
        from_file(tmp_path, f"{name}: {top}\n{node}: {{{name}: {inner}}}")
    assert name in from_file(tmp_path, f"{name}: {top}\n{node}: {{{name}: {top}}}")[node]


@pytest.mark.parametrize(
    ("text", "words", "told"),
    [
        (
            "executor: {dry_run: true}",
            "dry_run:=false",
            "dry_run is false on the command line, in place of True",
        ),
        ("rviz: false", "speed_scale:=0.1 speed_scale:=1", "is 1 on the command line, in place of 0.1"),
        ("franka_sim: {seed: 3}", "robot:=fr3", "under franka_sim are not used"),
        ("task: stack_cubes", "", "stack_cubes, in place of place_cube"),
    ],
)
def test_a_setting_that_gives_way_is_told(tmp_path, caplog, text, words, told):
    from_file(tmp_path, text, *words.split())
    assert told in caplog.text


def test_a_task_of_the_users_own_is_judged_only_in_a_scene_that_they_chose():
    own = ("task:=fold_towel", "instruction:=fold: it")
    nodes = graph(*own, task="")
    assert (nodes["executor"]["task"], nodes["executor"]["instruction"]) == ("fold_towel", "fold: it")
    assert nodes["franka_sim"] == {"judge": False}
    assert graph(*own, task="stack_cubes")["franka_sim"] == {"task": "stack_cubes"}
    assert graph("task:=press_button", task="")["franka_sim"] == {"task": "press_button"}
    with pytest.raises(PavError, match="No task is named"):
        graph(task="")


def test_rviz_finds_a_compressed_cameras_name_in_its_layout(tmp_path, monkeypatch):
    (tmp_path / "rviz2").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    words = ["rviz:=true", "wrist_camera:=/d435/color/compressed"]
    rviz = describe("place_cube", *read_arguments(words))[-1]
    displays = YAML(typ="safe").load(Path(rviz.arguments[1]))["Visualization Manager"]["Displays"]
    topics = {display["Name"]: display.get("Topic", {}).get("Value") for display in displays}
    assert topics["wrist (live)"] == "/d435/color/compressed"
    assert topics["side (live)"] == "/camera/side/image_raw"


def test_the_dds_profile_yields_to_the_users_and_keeps_to_localhost(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv(dds.VARIABLE, raising=False)
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    assert "UDPv4" not in Path(dds.environment()[dds.VARIABLE]).read_text()
    monkeypatch.setenv(dds.VARIABLE, "mine.xml")
    assert dds.environment() == {}
