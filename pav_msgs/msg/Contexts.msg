# /pav/contexts, in bags: what `pav encode` adds. Those recorded last, all at one time, replace every other
# context of their episode.
string episode_id
string policy_fingerprint   # of the policy that gave these contexts
uint32[] steps              # the boundaries' steps
float32[] contexts          # one row for each step
