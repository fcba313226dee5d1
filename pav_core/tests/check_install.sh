#!/usr/bin/env bash
# Installs the committed pav_core outside the checkout and without ROS. From a wheel, with the `gym` extra alone,
# it runs a user's own loop, policy and task. With `sim`, from the wheel and from a git URL, it runs ours.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset AMENT_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH PYTHONDONTWRITEBYTECODE

"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --quiet --quiet --disable-pip-version-check "$@"; }
pav() { venv/bin/pav "$@"; }
pinned=(--no-compile --constraint "$root/ros2_ws/locks/python.txt" --constraint "$root/ros2_ws/locks/pins.in")

lacks() {
  venv/bin/python -c "import importlib.util; assert not importlib.util.find_spec('$1'), '$1 is installed'"
}

# own_loop SELECTOR KEYWORD=TEXT...
own_loop() {
  venv/bin/python - "$@" <<'END'
import sys
import gymnasium, own_world
from pav_core import Chooser

chooser = Chooser(sys.argv[1], **dict(word.split("=") for word in sys.argv[2:]))
robot = gymnasium.make("Reach-v0")
for seed in range(30):
    (obs, _), done = robot.reset(seed=seed), False
    with chooser.episode(task="reach") as episode:
        while not done:
            for action in episode.prefix(own_world.act(obs, seed).astype("float32"), state=obs):
                obs, _, _, truncated, info = robot.step(action)
                episode.observe(state=obs)
                if done := truncated or info["is_success"]:
                    break
        episode.label(info["is_success"])
END
}

use_own() {
  lacks mujoco
  own_loop random baseline=fixed:5 rollouts=loop-bags
  pav inspect loop-bags | grep '30 bags: 30 read'
  pav train loop-bags --out loop-verifier
  own_loop pav verifier=loop-verifier

  local own=(--task gym:own_world:Reach-v0 --policy python:own_world.py:act)
  pav collect "${own[@]}" --baseline fixed:4 --stride 2 --episodes 30 --workers 2 --out gym-bags
  pav train gym-bags --out gym-verifier
  pav diagnose gym-verifier gym-bags
  pav tune gym-verifier "${own[@]}" --episodes 4
  pav eval "${own[@]}" --verifier gym-verifier --selector pav fixed:4 --episodes 4 --report gym.html
  test -s gym.html
  echo "Own loop, policy and task, from a wheel: passed"
}

use_builtin() {
  pav collect --task place_cube --episodes 2 --out "$1"
  pav inspect "$1" | grep '2 bags: 2 read'
  pav eval --task place_cube --selector pav --selector fixed:10 --episodes 2 --report "$1.html"
  echo "Installed from $1: passed"
}

git clone --quiet "$root" checkout
pip wheel --no-deps --wheel-dir wheels checkout/pav_core
cp checkout/test_support/own_world.py .
rm -rf checkout
pip install "${pinned[@]}" "$(echo wheels/*.whl)[gym]"
lacks rclpy
use_own

pip install "${pinned[@]}" "$(echo wheels/*.whl)[sim]"
lacks rclpy
use_builtin wheel

pip uninstall --yes pav_core
pip install "${pinned[@]}" "pav_core[sim] @ git+file://localhost$root#subdirectory=pav_core"
use_builtin git
