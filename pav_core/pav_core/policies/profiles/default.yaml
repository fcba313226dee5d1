# Three cameras, absolute joint positions, gripper from 0 (open) to 1 (closed). Copy this file to start your own.
version: 1
cameras:
  front: observation/front_image
  wrist: observation/wrist_image
  side: observation/side_image
state_key: observation/state
prompt_key: prompt
action_space: joint_positions
gripper_open: 0
gripper_closed: 1
