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
  closed: -0.15
home: [0, 0, 0, 0.8, 0]
velocity: 3.6
acceleration: 7.5
jerk: 1500
