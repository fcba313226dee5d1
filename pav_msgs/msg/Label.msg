# /pav/labels, in bags: an outcome given after the episode. The last one holds.
string episode_id
string outcome              # success, failure, unlabelled or aborted
string reason
