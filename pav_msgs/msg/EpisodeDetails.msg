# /pav/episode_details: what format 2 adds to an Episode message, sent just before it.
# A number that is not known is NaN.
uint8 START=0
uint8 END=1

std_msgs/Header header
string episode_id
uint8 event
float64 speed_scale         # the share of the policy's speed at which the arm moved
float64 prefetch            # s by which queries were made early; 0 for none
string joining              # the other prefetch settings, where they are not the defaults
float64 latency             # s that each query was made to take, in simulation
uint32 baseline             # the fixed horizon that the user runs without PAV; 0 for none
string context_source       # what built the contexts; empty for the policy itself

# At the end: messages published on each topic, so that a reader can tell when one is missing.
uint32 choices
uint32 checks
