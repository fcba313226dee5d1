# /pav/decision: one query of the policy, and the horizon chosen for its chunk.
std_msgs/Header header
string episode_id
uint32 step                 # actions executed before the query
uint32 horizon              # actions of this chunk to execute
float64[] q                 # the verifier's output for each block; empty without a verifier
float64[] scores            # of the prefix that ends with each block; empty without a verifier
float64 threshold           # the score that a prefix had to reach
float64[] state             # as the policy saw it: joints in rad, then the gripper from 0 (open) to 1 (closed)
uint32 action_dim
float64[] actions           # the whole proposed chunk, row after row of action_dim values
float32[] context           # the policy's pooled prefix; may be empty
uint32 extra_calls          # further chunks that the selector drew from the policy
float64 policy_seconds
float64 selector_seconds
