# /pav/recorder_status: on every change and twice a second; reliable and transient local.
uint8 IDLE=0                # no episode yet
uint8 RECORDING=1
uint8 SAVED=2               # the bag is closed and on the disk
uint8 FAILED=3              # the bag is incomplete; a running episode must stop

std_msgs/Header header
bool ready                  # whether a new episode may start
string reason               # why not, with the remedy
string folder               # where the bags go; absolute
uint64 free_bytes
uint64 needed_bytes         # to start an episode

# The running episode, or else the last one.
string episode_id
uint8 state
string path                 # its bag
string outcome              # with SAVED: its outcome now, labels included
string fault                # with FAILED: cause and remedy
string[] lost_topics        # topics with messages that were due for recording and are not in the bag
uint32[] lost_counts

uint64 bytes_per_minute     # of recording: measured on the last saved episode, or else estimated
