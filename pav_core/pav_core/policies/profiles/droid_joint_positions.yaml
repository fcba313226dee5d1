# openpi's DROID configs that give joint positions, such as pi05_droid_jointpos_polaris.
version: 1
cameras:
  front: observation/exterior_image_1_left
  wrist: observation/wrist_image_left
state_key: observation/joint_position
gripper_key: observation/gripper_position
