"""What franka_bridge makes of a driver that is absent, incomplete or stopped."""

import pytest
from action_msgs.msg import GoalStatus, GoalStatusArray
from controller_manager_msgs.msg import ControllerState
from controller_manager_msgs.srv import ListControllers
from franka_msgs.action import Grasp, Move
from harness import Processes, Ros, wait_for
from light_rig import LightDriver, wait_until_ready
from rclpy.action import ActionServer
from rclpy.qos import qos_profile_action_status_default
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_msgs.action import ExecuteTask
from pav_msgs.msg import RobotStatus
from pav_ros.common.profiles import SIMULATOR, DriverSettings, Mode, find_profile


def test_each_fault_of_the_driver_is_named(ros: Ros, processes: Processes) -> None:
    names = {"robot": "fr3", "driver_namespace": "left", "controller": ros.node.get_name()}
    processes.node("franka_bridge", **names)
    statuses = ros.listen(RobotStatus, "/pav/robot_status")

    def expect(cause: str) -> RobotStatus:
        wait_for(lambda: statuses and cause in statuses[-1].cause, cause)
        assert not statuses[-1].ready
        return statuses[-1]

    assert expect("No robot state on /left/franka_robot_state_broadcaster/robot_state").mode == "unknown"
    assert "Nobody offers /left/controller_manager" in ros.call(Trigger, "/pav/recover").message

    profile = find_profile(DriverSettings(**names))
    state = profile.state_type(robot_mode=int(Mode.MOVE))
    publisher = ros.node.create_publisher(profile.state_type, profile.state_topic, 1)

    def report() -> None:
        state.time += 0.02
        publisher.publish(state)

    reporting = ros.node.create_timer(0.02, report)
    if hasattr(state, "STAND_IN"):
        expect("cannot read a real robot's state")
    state.header.frame_id = SIMULATOR
    expect("/left/controller_manager/list_controllers has not answered")
    listed = [ControllerState(name="joint_state_broadcaster", state="active")]
    ros.node.create_service(
        ListControllers,
        "/left/controller_manager/list_controllers",
        lambda *_: ListControllers.Response(controller=listed),
    )
    expect("pav_test is not loaded; the driver has joint_state_broadcaster")
    listed.append(ControllerState(name="pav_test", state="inactive"))
    assert "--activate pav_test" in expect("pav_test is inactive").remedy
    listed[-1].state = "active"
    expect("No controller listens on /left/pav_test/joint_trajectory")
    ros.listen(JointTrajectory, profile.trajectory_topic)
    assert expect("Nobody offers /left/franka_gripper/grasp").controller_found

    for action in (Grasp, Move):
        ActionServer(ros.node, action, f"/left/franka_gripper/{action.__name__.lower()}", print)
    wait_for(lambda: statuses[-1].ready, "readiness")

    # franka_ros2's MoveIt launch merges a gripper topic that nobody publishes, so its fingers stay at zero.
    own = ros.node.create_publisher(JointState, "/left/franka_gripper/joint_states", 1)
    merged = ros.node.create_publisher(JointState, "/left/joint_states", 1)

    def report_fingers() -> None:
        own.publish(JointState(name=["fr3_finger_joint1"], position=[0.04]))
        merged.publish(JointState(name=["fr3_finger_joint1"], position=[0.0]))

    ros.node.create_timer(0.05, report_fingers)
    assert "source_list" in expect("0.080 m wide, but /left/joint_states says 0.000 m").remedy

    state.robot_mode = int(Mode.USER_STOPPED)
    assert expect("user stop is pressed").mode == "user stopped"
    refusal = ros.call(Trigger, "/pav/recover")
    assert not refusal.success
    assert "user stop" in refusal.message

    reporting.cancel()
    expect("state has stopped")


def test_a_panda_is_not_recovered_until_its_controller_confirms_the_hold_point(
    ros: Ros, processes: Processes
) -> None:
    driver, statuses = LightDriver(ros, robot="panda"), ros.listen(RobotStatus, "/pav/robot_status")
    driver.start_bridge(processes)
    wait_until_ready(statuses)
    driver.arm.reflex("asked for")
    driver.env.displace(guided := driver.env.joints() + 0.2)
    driver.tamper["commands"] = lambda trajectory: None
    wait_for(lambda: statuses[-1].mode == "reflex", "the bridge to notice")
    assert "its reference is 0.20 rad away" in ros.call(Trigger, "/pav/recover").message
    assert not driver.arm.controlled

    driver.tamper.clear()
    assert ros.call(Trigger, "/pav/recover").success
    assert driver.env.joints() == pytest.approx(guided)
    wait_for(lambda: not ros.node.count_publishers(driver.profile.trajectory_topic), "the bridge to let go")

    topic = "/pav_test/follow_joint_trajectory/_action/status"
    moveit = ros.node.create_publisher(GoalStatusArray, topic, qos_profile_action_status_default)
    moveit.publish(GoalStatusArray(status_list=[GoalStatus(status=GoalStatus.STATUS_EXECUTING)]))
    wait_for(lambda: statuses[-1].error_code == ExecuteTask.Result.OTHER_MASTER, "MoveIt's goal to be seen")
