# /pav/context_source, in bags: follows Contexts messages that the policy did not build itself.
string episode_id
string context_source
