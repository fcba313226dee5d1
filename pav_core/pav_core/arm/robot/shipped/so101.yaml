# An SO-101 follower on feetech_ros2_driver, with the names of ros2_so_arm's so_arm101_description.
controller: joint_trajectory_controller
joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_flex_joint, wrist_flex_joint, wrist_roll_joint]
base: base_link
fingertips: gripper_frame_link
flange: gripper_link
hand:
  kind: gripper_action
  controller: gripper_controller
  joint: gripper_joint
  open: 1.0
  closed: 0  # With the makers' own URDF, whose jaw is turned by 0.18 rad, write -0.15.
home: [0, 0, 0, 0.8, 0]  # The forearm is level, and the hand points forwards and down.
# The driver sets the servos to 3.68 rad/s and 7.67 rad/s². The URDF's 10 rad/s is no real limit.
velocity: 3.6
acceleration: 7.5
jerk: 1500  # The servos state none. This one restricts nothing at control rates up to 100 Hz.
