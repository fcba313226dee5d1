# /pav/choice: more about the Decision of the same step, sent just before it when there is more to say.
std_msgs/Header header
string episode_id
uint32 step                 # actions executed before the query
float64[] chances           # that each horizon from 1 on had of being drawn; empty if none was drawn
float64 value               # the verifier's chance that the episode will succeed; NaN without one
bool alarm                  # whether the episode looks lost
