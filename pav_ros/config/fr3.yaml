# A rig's settings, to copy and edit: ros2 launch pav_ros franka.launch.py params:=fr3.yaml task:=NAME instruction:=TEXT

# Launch arguments. One on the command line outranks the one here.
robot: fr3
policy: ws://localhost:8000
front_camera: /camera/front/image_raw
wrist_camera: /camera/wrist/image_raw
side_camera: /camera/side/image_raw
baseline: fixed:10
selector: fixed:10
speed_scale: 0.25
# The arm does not move until you state the least height of its fingertips above its base, in m, or `none`.
# table_height: 0.005

# Each node's parameters, as docs/reference/parameters.md lists them.
executor:
  safety:
    max_tracking_error: 0.2

franka_bridge:
  grasp_force: 40
