# A Franka Emika Panda with its hand, on LCAS/franka_arm_ros2 or tenfoldpaper/multipanda_ros2.
driver: panda_ros2
urdf: panda.urdf
controller: panda_arm_controller
prefix: panda
joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
base: panda_link0
fingertips: panda_hand_tcp
flange: panda_link8
hand:
  kind: franka
  controller: panda_gripper
  joint: panda_finger_joint1
  open: 0.04  # One finger's share of the width.
  closed: 0
home: [0, -0.7853981633974483, 0, -2.356194490192345, 0, 1.5707963267948966, 0.7853981633974483]
# libfranka's rate limits.
acceleration: [15, 7.5, 10, 12.5, 15, 20, 20]
jerk: [7500, 3750, 5000, 6250, 7500, 10000, 10000]
