# openpi's pi0_libero and pi05_libero, for the LIBERO benchmark.
version: 1
cameras:
  front: observation/image
  wrist: observation/wrist_image
action_space: native
