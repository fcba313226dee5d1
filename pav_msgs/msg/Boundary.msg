# /pav/boundary: the scene at each query, after each whole block, and at the end.
std_msgs/Header header
string episode_id
uint32 step                 # actions executed so far
float64[] state
sensor_msgs/Image[] images  # rgb8, as the policy sees them; header.frame_id names the camera; may be empty
float32[] context           # may be empty
