# Four fields of the Panda drivers' message. It cannot decode the real one; this constant tells franka_bridge so.
bool STAND_IN=true

std_msgs/Header header
float64[7] q
float64 time
uint8 robot_mode
