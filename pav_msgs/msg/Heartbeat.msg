# /pav/heartbeat: a client sends this at 20 Hz, from before it sends a goal until it has the result.
# Once one has come for a goal, the arm stops when they cease. A goal without any runs to its end.
uint8[16] goal_id           # the goal's UUID
string tool                 # the sender's name, for the reason
