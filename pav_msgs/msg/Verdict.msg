# How the task stands, as the simulator or a detector judges it. Sent repeatedly on /pav/verdict.

std_msgs/Header header

# "success" or "failure"; empty while undecided.
string outcome
string reason

# The scene that is being judged; empty when unknown. The simulator gives its seed in decimal.
string initial_state_id
