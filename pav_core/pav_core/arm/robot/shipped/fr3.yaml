# A Franka Research 3 with its hand, on franka_ros2.
driver: franka_ros2
urdf: fr3.urdf
controller: fr3_arm_controller
prefix: fr3
joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
base: fr3_link0
fingertips: fr3_hand_tcp
flange: fr3_link8
hand:
  kind: franka
  controller: franka_gripper
  joint: fr3_finger_joint1
  open: 0.04  # One finger's share of the width.
  closed: 0
home: [0, -0.7853981633974483, 0, -2.356194490192345, 0, 1.5707963267948966, 0.7853981633974483]
# libfranka's rate limits.
acceleration: 10
jerk: 5000
taper:
  lower: [-2.7501, -1.7918, -2.9065, -3.0481, -2.8101, 0.54092, -3.0196]
  upper: [2.7501, 1.7918, 2.9065, -0.1458, 2.8101, 4.5205, 3.0196]
  gain: [12, 5.17, 7, 8, 34, 11, 34]
  offset: [0.3, 0.2, 0.2, 0.3, 0.35, 0.35, 0.35]
