#!/usr/bin/env bash
# Learn on PushT from the whole chunk, freeze the winner, and judge it on scenes that it has never seen.
# Run it from the repository's root; run it again to resume.
# Usage: main_job.sh [FOLDER [EPISODES [SCENES]]]
set -euo pipefail
out=${1:-runs/pusht} episodes=${2:-500} scenes=${3:-400}
pusht=(--task gym:examples.pusht.task:PushT-v0 --policy python:examples/pusht/policy.py:act --workers 2)

# Verifiers gain nothing on PushT, and they train in the background, so that no two runs would be alike.
pav learn "${pusht[@]}" --baseline fixed:32 --no-verifiers --episodes "$episodes" \
  --out "$out/bags" --report "$out/report.html"
pav train "$out/bags" --out "$out/verifier"
pav eval "${pusht[@]}" --verifier "$out/verifier" --selector pav fixed:32 \
  --seed 5000000 --episodes "$scenes" --json "$out/results.json" --report "$out/comparison.html"
echo "What it learnt: $out/report.html"
echo "How that does on new scenes: $out/comparison.html"
