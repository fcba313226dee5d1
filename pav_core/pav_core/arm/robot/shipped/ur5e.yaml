# A UR5e on ur_robot_driver, with a Robotiq 2F-85 on ros2_robotiq_gripper, both in one URDF.
controller: scaled_joint_trajectory_controller
joints: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
base: base_link
fingertips: robotiq_85_base_link
fingertip_offset: [0, 0, 0.163]  # The ends of the closed fingers. Open, they are 14 mm shorter.
flange: tool0
hand:
  kind: gripper_action
  controller: robotiq_gripper_controller
  joint: robotiq_85_left_knuckle_joint
  open: 0
  closed: 0.7929
  effort: 50
home: [0, -1.5708, 1.5708, -1.5708, -1.5708, 0]  # The elbow is up, and the hand points down.
acceleration: 5  # As in ur_moveit_config.
jerk: 1000  # UR states none. This one restricts nothing at control rates up to 100 Hz.
speed_scaling: speed_scaling_state_broadcaster/speed_scaling
