# Four fields of franka_ros2's message. It cannot decode the real one; this constant tells franka_bridge so.
bool STAND_IN=true

std_msgs/Header header
sensor_msgs/JointState measured_joint_state
float64 time
uint8 robot_mode
