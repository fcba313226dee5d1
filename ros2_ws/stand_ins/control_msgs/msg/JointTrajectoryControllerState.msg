# The first three fields of the trajectory controller's message.
std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
