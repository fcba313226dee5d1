# /pav/losses, in bags: messages for the replay, such as camera frames, that the recorder could not keep.
string episode_id
string[] topics
uint32[] counts
