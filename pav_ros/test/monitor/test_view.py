"""The markers' geometry, against the simulator and the kinematics, and what no message may do to them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rollout_samples import make_record
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation
from small_arms import small_robot
from visualization_msgs.msg import Marker

from pav_core.arm.robot.franka import FR3, HOME, PANDA
from pav_core.arm.robot.kinematics import fingertip_position
from pav_core.records.episode import Check, Decision, ExecutedStep
from pav_core.records.observation import CAMERAS
from pav_core.records.proposal import Choice
from pav_ros.common.cameras import view_topic
from pav_ros.monitor.arm import arm_markers
from pav_ros.monitor.display import MARKERS_TOPIC
from pav_ros.monitor.markers import scene_markers
from pav_ros.monitor.scene import HISTORY_QUERIES, TRAIL_STEPS, Scene

STATE = np.append(HOME, 0)
CHUNK = STATE + np.outer(np.arange(50), [0.01, 0.005, 0, 0, 0, 0, 0, 0])
SCORES = np.linspace(1, 0.55, 10)
DECISION = Decision(0, STATE, CHUNK, Choice(15, SCORES, SCORES, 0.9))
INFO = make_record().info


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def points(marker):
    return np.array([xyz(point) for point in marker.points])


def by_name(scene):
    return {(marker.ns, marker.id): marker for marker in scene_markers(scene).markers}


def running(decision=DECISION):
    scene = Scene(FR3)
    scene.start(INFO)
    scene.decide(INFO.episode_id, decision)
    return scene


@pytest.mark.parametrize("name", ["panda", "ur5e", "so101"])
def test_the_arm_is_one_chain_from_its_base_to_the_fingertips(name):
    robot = small_robot(name)
    joints = np.random.default_rng(0).uniform(-1, 1, robot.joints)
    *links, _, left, right = arm_markers(robot, np.append(joints, 0.25))
    reached = np.zeros(3)
    for link in (link for link in links if link.action == Marker.ADD):
        turn = link.pose.orientation
        half = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply([0, 0, link.scale.z / 2])
        np.testing.assert_allclose(xyz(link.pose.position) - half, reached, atol=1e-9)
        reached = xyz(link.pose.position) + half
    fingers = np.array([xyz(left.pose.position), xyz(right.pose.position)])
    assert 2 * fingers.mean(axis=0) - reached == pytest.approx(robot.chain.position(joints))
    assert np.linalg.norm(fingers[0] - fingers[1]) - left.scale.y == pytest.approx(0.75 * links[0].scale.x)


def test_the_paths_show_through_the_arm():
    assert all(0 < part.color.a <= 0.5 for part in arm_markers(FR3, STATE))


def test_at_home_the_fingers_open_sideways():
    *_, left, right = arm_markers(FR3, STATE)
    assert np.abs(xyz(left.pose.position) - xyz(right.pose.position)) == pytest.approx([0, 0.09, 0], abs=0.01)


def test_the_path_is_cut_at_the_horizon_and_coloured_by_score():
    markers, expected = by_name(running()), fingertip_position(CHUNK[:, :7])
    kept, dropped = markers["proposed", 0], markers["proposed", 1]
    np.testing.assert_allclose(points(kept), expected[:15])
    np.testing.assert_allclose(points(dropped), expected[14:])
    np.testing.assert_allclose(points(markers["cut", 0]), expected[14:15])
    assert markers["cut", 1].text == "h = 15"
    assert kept.scale.x > dropped.scale.x
    np.testing.assert_allclose(points(markers["proposed", 2]), expected[4::5])
    assert [colour.g > colour.r for colour in markers["proposed", 2].colors] == (SCORES >= 0.9).tolist()
    assert {marker.header.frame_id for marker in markers.values()} == {"fr3_link0"}


def test_the_bars_are_as_high_as_the_scores_and_horizons():
    scene = running()
    scene.decide(INFO.episode_id, replace(DECISION, choice=replace(DECISION.choice, horizon=40)))
    markers = by_name(scene)
    low, high = (float(markers["scores", index].text) for index in (4, 5))
    for name, shares in (("scores", (SCORES - low) / (high - low)), ("horizons", [0.3, 0.8])):
        heights = points(markers[name, 0])[:, 2]
        np.testing.assert_allclose(
            (heights[1::2] - heights[::2]) / np.ptp(points(markers[name, 1])[:, 2]), shares, atol=0.01
        )


def test_a_threshold_is_drawn_only_where_the_rule_has_one():
    assert by_name(running())["scores", 3].action == Marker.ADD
    markers = by_name(running(replace(DECISION, choice=Choice(15, SCORES, SCORES))))
    assert (markers["scores", 0].action, markers["scores", 3].action) == (Marker.ADD, Marker.DELETE)


def test_a_reason_shows_with_its_own_decision_unless_the_comparison_is_blind():
    scene = running()
    scene.explain(INFO.episode_id, 15, "The grasp is near.")
    assert "grasp" not in by_name(scene)["status", 0].text
    scene.decide(INFO.episode_id, replace(DECISION, step=15))
    assert by_name(scene)["status", 0].text.endswith("\nThe grasp is near.")
    scene.hide()
    assert "grasp" not in by_name(scene)["status", 0].text


def test_a_long_episode_adds_no_marker_and_a_new_one_starts_clean():
    scene, names = running(), by_name(Scene(FR3)).keys()
    for step in range(2 * TRAIL_STEPS):
        scene.decide(INFO.episode_id, DECISION)
        scene.advance(INFO.episode_id, ExecutedStep(step, STATE, STATE))
    markers = by_name(scene)
    assert markers.keys() == names
    assert len(markers["executed", 0].points) == TRAIL_STEPS
    assert len(markers["horizons", 0].points) == 2 * HISTORY_QUERIES
    scene.decide("next", DECISION)  # It has overtaken its episode's start.
    scene.start(replace(INFO, episode_id="next"))
    markers = by_name(scene)
    assert markers["executed", 0].action == Marker.DELETE
    assert len(markers["horizons", 0].points) == 2


def test_an_episode_stays_hidden_and_the_next_shows_no_decision_before_its_start():
    scene = running()
    scene.hide()
    scene.decide(INFO.episode_id, DECISION)
    assert INFO.selector not in by_name(scene)["status", 0].text
    assert by_name(scene)["cut", 1].action == Marker.DELETE
    scene.decide("next", DECISION)
    assert by_name(scene)["cut", 1].action == Marker.DELETE
    scene.start(replace(INFO, episode_id="next"))
    assert by_name(scene)["cut", 1].action == Marker.ADD


def test_a_surprise_and_the_alarm_are_drawn_unless_the_comparison_is_blind():
    scene = running()
    for step, cut in ((4, False), (9, True)):
        scene.advance(INFO.episode_id, ExecutedStep(step, CHUNK[step], CHUNK[step]))
        scene.check(INFO.episode_id, Check(step + 1, 2.0, 1.0, cut=cut))
    scene.assess(INFO.episode_id, 0.12, True)
    markers = by_name(scene)
    np.testing.assert_allclose(points(markers["cut", 0]), fingertip_position(CHUNK[[14, 9], :7]))
    assert markers["status", 0].text.endswith("chance of success 12%\nALARM: the episode looks lost")
    scene.hide()
    scene.assess(INFO.episode_id, 0.12, True)
    assert by_name(scene)["status", 0].text.endswith("running")
    assert by_name(scene)["cut", 0].action == Marker.DELETE


anything = st.floats(-3, 3) | st.floats()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    actions=arrays(float, st.tuples(st.integers(0, 12), st.sampled_from([8, 8, 8, 7])), elements=anything),
    scores=arrays(float, st.integers(0, 3), elements=anything),
    threshold=anything,
    horizon=st.integers(0, 8),
    state=arrays(float, st.sampled_from([8, 8, 0]), elements=anything),
)
def test_no_value_that_is_not_finite_reaches_a_viewer(actions, scores, threshold, horizon, state):
    scene = running(Decision(0, state, actions, Choice(horizon, scores, scores, threshold)))
    for step in range(2):
        scene.advance(INFO.episode_id, ExecutedStep(step, state, state))
    markers = by_name(scene)
    assert markers.keys() == by_name(Scene(FR3)).keys()
    for marker in markers.values():
        vectors = [marker.pose.position, marker.pose.orientation, marker.scale, *marker.points]
        colours = [(colour.r, colour.g, colour.b) for colour in (marker.color, *marker.colors)]
        assert np.isfinite([*map(xyz, vectors), *colours]).all()


def test_the_layout_shows_what_is_published():
    layout = YAML(typ="safe").load(Path(__file__).parents[2] / "rviz" / "pav.rviz")["Visualization Manager"]
    shown = {one["Topic"]["Value"] for one in layout["Displays"] if one["Enabled"] and "Topic" in one}
    assert shown == {MARKERS_TOPIC, *map(view_topic, CAMERAS)}
    assert layout["Global Options"]["Fixed Frame"] == scene_markers(Scene(PANDA)).markers[0].header.frame_id
