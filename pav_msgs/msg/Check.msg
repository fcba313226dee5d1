# /pav/check: the scene in mid-chunk, against what the verifier predicted.
std_msgs/Header header
string episode_id
uint32 step                 # actions executed when the scene was seen
float64 surprise
float64 threshold           # the surprise past which the prefix is cut
bool cut                    # the rest of the prefix was dropped, to look again
bool skipped                # the observation was late or missing, and surprise means nothing
