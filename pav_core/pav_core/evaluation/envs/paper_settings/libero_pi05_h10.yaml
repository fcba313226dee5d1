# LIBERO with pi0.5, such as openpi's pi05_libero.
version: 1
tasks: [libero_spatial, libero_object, libero_goal, libero_10]
profile: libero
chunk_length: 10
rollouts: 150
rollout_selector: random:stride=5
trials: 50
selectors: ["pav", "fixed:5", "fixed:10"]
