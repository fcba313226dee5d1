# /pav/episode: once when an episode starts, once when it ends.
uint8 START=0
uint8 END=1

std_msgs/Header header
uint32 format_version       # of all the recorded messages
uint8 event
EpisodeInfo info

# The rest is set at the end. At the start, the reason is "dry run: " for a dry run, or else "blind" if the
# operator must not see the selector.
string outcome              # success, failure, unlabelled or aborted
string reason
uint32 decisions            # messages published on each topic, so that a reader can tell when one is missing
uint32 steps
uint32 boundaries
