# openpi's ALOHA configs, for the RoboTwin benchmark.
version: 1
image_group: images
channels_first: true
cameras:
  front: cam_high
  wrist: cam_left_wrist
  side: cam_right_wrist
state_key: state
action_space: native
