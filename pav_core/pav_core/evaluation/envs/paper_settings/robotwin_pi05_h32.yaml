# RoboTwin 2.0 with pi0.5. The paper's verifier has beta 0.91 here, and `task_embedding: true`.
version: 1
tasks: [robotwin]
profile: robotwin
chunk_length: 32
rollouts: 150
rollout_selector: random:stride=4
trials: 50
selectors: ["pav:beta=0.91", "fixed:4", "fixed:8", "fixed:20", "fixed:32"]
