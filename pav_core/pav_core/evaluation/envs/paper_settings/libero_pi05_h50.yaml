# LIBERO with a pi0.5 that was fine-tuned to propose 50 actions.
version: 1
tasks: [libero_spatial, libero_object, libero_goal, libero_10]
profile: libero
chunk_length: 50
rollouts: 150
rollout_selector: random:stride=5
trials: 50
selectors: ["pav", "fixed:5", "fixed:10", "fixed:30", "fixed:50"]
