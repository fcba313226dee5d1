# /pav/reason: why the Decision of the same step has its horizon. Sent just before it, if the selector says why.
std_msgs/Header header
string episode_id
uint32 step                 # actions executed before the query
string text                 # in plain words
