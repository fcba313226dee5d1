# /pav/episode_notes: what format 3 adds to an Episode message, sent just before it.
uint8 START=0
uint8 END=1

std_msgs/Header header
string episode_id
uint8 event
int64 wall_time             # ns since 1970 when the episode started; stamps may follow a simulated clock

# The draw by which `learn` chose what to run. All are empty for any other selector.
string candidate            # the one that ran, written as a selector
string[] candidates         # all that could have been drawn
float64[] chances           # the probability of each

# Set at the end.
uint32 chunk_length         # actions in the longest proposed chunk
uint32 reasons              # messages published on /pav/reason, so that a reader can tell when one is missing

string robot_description    # the arm's joints, limits and kinematics, in JSON; empty when unknown
