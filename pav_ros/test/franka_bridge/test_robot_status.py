"""What franka_bridge makes of a driver that is absent, incomplete or stopped."""

from franka_msgs.action import Grasp, Move
from harness import Processes, Ros, wait_for
from rclpy.action import ActionServer
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_msgs.msg import RobotStatus
from pav_ros.common.profiles import SIMULATOR, DriverSettings, Mode, find_profile


def test_each_fault_of_the_driver_is_named(ros: Ros, processes: Processes) -> None:
    names = {"robot": "fr3", "driver_namespace": "left", "controller": ros.node.get_name()}
    processes.node("franka_bridge", max_state_age=1.0, **names)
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
