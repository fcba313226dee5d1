# Whether the arm may be commanded. franka_bridge sends it on /pav/robot_status at 20 Hz.

std_msgs/Header header

# False refuses a new episode and aborts a running one.
bool ready

# While not ready: what is wrong, and what to do about it.
string cause
string remedy

# The driver's robot mode: other, idle, move, guiding, reflex, user stopped or automatic recovery.
# "unknown" while the driver reports none.
string mode

# Whether the trajectory controller's topic has a subscriber, and the gripper's actions have servers.
bool controller_found
bool gripper_found

# While not ready: one of the constants of ExecuteTask's result. 0 is read as ROBOT_NOT_READY.
uint16 error_code

# s for which the driver's robot state has stood still.
float64 state_age

# rad: the arm's joints as the driver itself measures them; empty while it reports none.
float64[] joints
