#!/usr/bin/env bash
# Record, train, compare and report, on PushT. Run it from the repository's root; run it again to resume.
# Usage: main_job.sh [FOLDER [ROLLOUTS [SCENES]]]
set -euo pipefail
out=${1:-runs/pusht} rollouts=${2:-200} scenes=${3:-400}
pusht=(--task gym:examples.pusht.task:PushT-v0 --policy python:examples/pusht/policy.py:act --stride 4 --workers 2)

pav collect "${pusht[@]}" --baseline fixed:4 --episodes "$rollouts" --out "$out/bags"
pav train "$out/bags" --out "$out/verifier"
pav eval "${pusht[@]}" --verifier "$out/verifier" --selector pav fixed:2 fixed:4 fixed:8 fixed:16 fixed:32 \
  --seed 5000000 --episodes "$scenes" --json "$out/results.json" --report "$out/report.html"
echo "The report is $out/report.html"
