# openpi's pi05_droid and pi0_droid. Their velocities are read as rad/s; see action_scale in docs/policies.md.
version: 1
cameras:
  front: observation/exterior_image_1_left
  wrist: observation/wrist_image_left
state_key: observation/joint_position
gripper_key: observation/gripper_position
action_space: joint_velocities
