"""What franka_bridge makes of a driver that is absent, incomplete or stopped."""

from harness import Processes, Ros, wait_for
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from pav_msgs.msg import RobotStatus
from pav_ros.profiles import SIMULATOR, DriverSettings, Mode, find_profile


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

    state.robot_mode = int(Mode.USER_STOPPED)
    assert expect("user stop is pressed").mode == "user stopped"
    refusal = ros.call(Trigger, "/pav/recover")
    assert not refusal.success
    assert "user stop" in refusal.message

    reporting.cancel()
    expect("state has stopped")
