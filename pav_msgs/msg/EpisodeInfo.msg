# What is fixed when an episode starts.
string episode_id
string task
string instruction
string selector
uint32 max_steps
uint64 seed                 # fixes the policy's noise and the selector's draws
string initial_state_id     # equal for episodes that start from the same scene
string policy_fingerprint   # empty when the policy does not say
string action_space         # what the policy itself emits, with its unit
string robot
float64 control_rate        # Hz
uint32 stride               # control steps in a block
