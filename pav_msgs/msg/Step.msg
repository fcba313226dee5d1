# /pav/step: one executed action.
std_msgs/Header header
string episode_id
uint32 step                 # counts from 0
float64[] target            # joints in rad after the safety limits, then the gripper command
float64[] measured          # the state when the target went out
uint32 waited_ticks         # ticks that the arm held for a chunk before this step
