"""franka_bridge against franka_sim playing each driver, over DDS."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pytest
from franka_msgs.action import Grasp, Move
from harness import Process, Processes, Ros, wait_for
from rclpy.duration import Duration
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_core.arm.robot.franka import HOME
from pav_core.evaluation.envs.registry import open_env
from pav_core.records.arrays import Floats
from pav_core.records.images import decode
from pav_msgs.msg import RobotStatus, Verdict
from pav_msgs.srv import ResetScene
from pav_ros.common.profiles import DriverSettings, find_profile
from pav_ros.common.running import nanoseconds

JOINT_1, JOINT_2 = np.eye(7)[:2]
on_panda = pytest.mark.parametrize("started", ["panda"], indirect=True)
on_both = pytest.mark.parametrize("started", ["panda", "fr3"], indirect=True)


class Driver:
    """The simulator and the bridge, and what they publish."""

    def __init__(self, ros: Ros, processes: Processes, robot: str) -> None:
        self.ros = ros
        self.profile = find_profile(DriverSettings(robot=robot))
        self.names = self.profile.file.joints
        self.sim: Process = processes.node("franka_sim", robot=robot)
        self.bridge: Process = processes.node("franka_bridge", robot=robot)
        self.states = ros.listen(JointState, "/joint_states")
        self.statuses = ros.listen(RobotStatus, "/pav/robot_status")
        self._trajectories = ros.node.create_publisher(
            JointTrajectory, f"/{robot}_arm_controller/joint_trajectory", 10
        )
        self._guide = ros.node.create_publisher(JointState, "/franka_sim/guide", 1)
        self.gripper = ros.node.create_publisher(Float64, "/pav/gripper_target", 10)
        for publisher in (self._trajectories, self._guide, self.gripper):
            wait_for(publisher.get_subscription_count, publisher.topic_name)

    def reset(self, seed: int = 0) -> int:
        stamp = nanoseconds(self.ros.call(ResetScene, "/pav/reset_scene", seed=seed).stamp)
        self.pass_time(0.0)
        self.status(ready=True)
        return stamp

    def status(self, *, ready: bool) -> RobotStatus:
        seen = len(self.statuses)
        return wait_for(lambda: next((s for s in self.statuses[seen:] if s.ready == ready), None), "a status")

    def pass_time(self, seconds: float) -> None:
        until = time.time_ns() + seconds * 1e9
        wait_for(lambda: self.states and nanoseconds(self.states[-1].header.stamp) > until, "joint states")

    def joints(self) -> Floats:
        return np.array(self.states[-1].position[:7])

    def width(self) -> float:
        return float(sum(self.states[-1].position[7:]))

    def send(self, goal: Floats, seconds: float, extra_joints: tuple[str, ...] = ()) -> None:
        positions = goal.tolist() + [0.0] * len(extra_joints)
        end = JointTrajectoryPoint(positions=positions, time_from_start=Duration(seconds=seconds).to_msg())
        self._trajectories.publish(JointTrajectory(joint_names=[*self.names, *extra_joints], points=[end]))

    def reach(self, goal: Floats) -> None:
        wait_for(lambda: np.abs(self.joints() - goal).max() < 0.002, f"the arm at {goal}")

    def guide(self, joints: Floats) -> None:
        self._guide.publish(JointState(name=self.names, position=joints.tolist()))


@pytest.fixture(scope="module")
def started(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Driver]:
    with ExitStack() as stack:
        processes = stack.enter_context(Processes(tmp_path_factory.mktemp("logs")))
        driver = Driver(stack.enter_context(Ros()), processes, request.param)
        yield driver
        for process in (driver.sim, driver.bridge):
            assert process.stop() == 0
            assert "Traceback" not in process.output


@pytest.fixture
def driver(started: Driver) -> Driver:
    started.reset()
    return started


@on_panda
def test_a_reset_shows_the_scene_that_lock_step_evaluation_sees(driver: Driver) -> None:
    env = open_env("place_cube")
    env.reset(7)
    with Ros() as ros:
        frames = {name: ros.listen(Image, f"/camera/{name}/image_raw", 1) for name in env.render()}
        verdicts = ros.listen(Verdict, "/pav/verdict")
        stamp = driver.reset(7)
        streams = [*frames.values(), verdicts]
        wait_for(lambda: all(got and nanoseconds(got[-1].header.stamp) >= stamp for got in streams))
    assert (verdicts[-1].outcome, verdicts[-1].initial_state_id) == ("", "7")
    for name, expected in env.render().items():
        assert (decode(frames[name][-1]) != expected).any(axis=-1).mean() < 0.005


@on_panda
def test_the_arm_keeps_to_its_trajectory_when_the_next_is_rejected(driver: Driver) -> None:
    driver.send(HOME + 0.2 * JOINT_1, 0.5)
    driver.send(HOME - 0.2 * JOINT_1, 0.5, extra_joints=(driver.profile.file.hand.joint,))
    driver.sim.wait_for_output("rejects a trajectory: it names 8 joints")
    driver.reach(HOME + 0.2 * JOINT_1)


@on_panda
def test_a_jump_sets_off_a_reflex(driver: Driver) -> None:
    driver.send(HOME + 1.5 * JOINT_1, 0.0)
    assert "reflex" in driver.status(ready=False).cause
    assert driver.joints()[0] < 0.5


@on_both
def test_a_reflex_stop_lasts_until_recovery_and_the_arm_then_holds_where_it_is(driver: Driver) -> None:
    driver.send(HOME + JOINT_1, 20.0)
    wait_for(lambda: driver.joints()[0] > 0.01)
    driver.ros.call(Trigger, "/franka_sim/reflex")
    status = driver.status(ready=False)
    assert "reflex" in status.cause
    assert "/pav/recover" in status.remedy
    guided, seen = HOME + 0.2 * JOINT_2, len(driver.statuses)
    driver.guide(guided)
    driver.pass_time(0.5)
    assert not any(status.ready for status in driver.statuses[seen:])

    reply = driver.ros.call(Trigger, "/pav/recover")
    assert reply.success, reply.message
    assert driver.status(ready=True).mode == "move"
    driver.pass_time(0.5)
    assert driver.joints() == pytest.approx(guided, abs=0.002)
    driver.send(guided + 0.05 * JOINT_1, 0.2)
    driver.reach(guided + 0.05 * JOINT_1)


@on_both
def test_recovery_leaves_a_running_arm_alone(driver: Driver) -> None:
    driver.send(HOME + 0.2 * JOINT_1, 0.6)
    assert "nothing to recover" in driver.ros.call(Trigger, "/pav/recover").message
    driver.reach(HOME + 0.2 * JOINT_1)


@on_both
def test_gripper_targets_close_and_open_the_hand(driver: Driver) -> None:
    driver.gripper.publish(Float64(data=1.0))
    wait_for(lambda: driver.width() < 0.001)
    driver.gripper.publish(Float64(data=0.0))
    wait_for(lambda: driver.width() > 0.0795)


@on_panda
def test_hand_goals_preempt_nothing_and_can_be_cancelled(driver: Driver) -> None:
    ros, gripper = driver.ros, driver.profile.name(driver.profile.gripper)
    slow = ros.send_goal(Move, f"{gripper}/move", width=0.0, speed=0.001)
    waiting = ros.ask(ros.send_goal(Grasp, f"{gripper}/grasp", width=0.06, speed=0.1).get_result_async)
    driver.pass_time(0.4)
    assert not waiting.done()
    slow.cancel_goal_async()
    assert "aborted" in ros.result(slow).error
    too_wide = ros.send_goal(Move, f"{gripper}/move", width=0.1, speed=0.1)
    assert not ros.result(too_wide).success
