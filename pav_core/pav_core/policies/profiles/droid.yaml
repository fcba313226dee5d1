# openpi's pi05_droid and pi0_droid. Their velocities are clipped as openpi's example clips them, and read as
# rad/s. DROID's own controller aims 0.2 rad ahead of the measured pose for a value of 1, so an arm that
# tracked perfectly would need `action_scale: 3`. The right value has not been measured.
version: 1
cameras:
  front: observation/exterior_image_1_left
  wrist: observation/wrist_image_left
state_key: observation/joint_position
gripper_key: observation/gripper_position
action_space: joint_velocities
action_limit: 1
