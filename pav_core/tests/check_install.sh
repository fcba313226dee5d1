#!/usr/bin/env bash
# Installs the committed pav_core outside the checkout and without ROS, and runs it:
#   the base install, beside NumPy 1.24 and openpi's client, with a user's own loop;
#   the `gym` extra with a user's own policy and task;
#   the `sim` extra, from a wheel and from a git URL, with ours.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset AMENT_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH PYTHONDONTWRITEBYTECODE

"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --quiet --quiet --disable-pip-version-check "$@"; }
pav() { venv/bin/pav "$@"; }
fail() { echo "$*" >&2 && exit 1; }

lacks() {
  venv/bin/python -c "import importlib.util; assert not importlib.util.find_spec('$1'), '$1 is installed'"
}

# own_loop SELECTOR KEYWORD=TEXT...
own_loop() {
  venv/bin/python - "$@" <<'END'
import sys
import numpy, toy_reach
from pav_core import Chooser

chooser = Chooser(sys.argv[1], **dict(word.split("=") for word in sys.argv[2:]))
rng = numpy.random.default_rng(0)
for _ in range(90):
    toy_reach.run_episode(chooser, rng)
print(chooser.verdict)
END
}

use_base() {
  for name in torch cv2 gymnasium mujoco rclpy; do lacks $name; done
  own_loop learn baseline=fixed:24 rollouts=learnt-bags | grep 'Verdict: deploy'
  pav train learnt-bags --out learnt
  own_loop pav verifier=learnt
  pav view learnt-bags --out learnt.html
  own_loop random baseline=fixed:5 rollouts=loop-bags
  pav inspect loop-bags | grep '90 bags: 90 read'
  pav train loop-bags --out loop-verifier
  own_loop pav verifier=loop-verifier
  if pav eval --task place_cube --selector fixed:10 2>refusal.txt; then fail "The simulator ran without its extra"; fi
  grep 'pip install.*\[sim\]' refusal.txt
  echo "Own loop, with the base install: passed"
}

use_gym() {
  local own=(--task gym:own_world:Reach-v0 --policy python:own_world.py:act)
  pav collect "${own[@]}" --baseline fixed:4 --stride 2 --episodes 30 --workers 2 --out gym-bags
  pav train gym-bags --out gym-verifier
  pav diagnose gym-verifier gym-bags
  pav tune gym-verifier "${own[@]}" --episodes 4
  pav eval "${own[@]}" --verifier gym-verifier --selector pav fixed:4 --episodes 4 --report gym.html
  test -s gym.html
  echo "Own policy and task: passed"
}

use_builtin() {
  pav collect --task place_cube --episodes 2 --out "$1"
  pav inspect "$1" | grep '2 bags: 2 read'
  pav eval --task place_cube --selector pav --selector fixed:10 --episodes 2 --report "$1.html"
  echo "Installed from $1: passed"
}

git clone --quiet "$root" checkout
pip wheel --no-deps --wheel-dir wheels checkout/pav_core
cp checkout/test_support/{own_world,toy_reach}.py .
rm -rf checkout
wheel=$(echo wheels/*.whl)

empty=$(du -sm venv | cut -f1)
# NumPy 1.24 has no build for Python 3.12.
pip install 'numpy==1.24.*; python_version < "3.12"' 'numpy==1.26.*; python_version >= "3.12"'
pip install "$wheel"
megabytes=$(($(du -sm venv | cut -f1) - empty))
((megabytes < 400)) || fail "The base install takes $megabytes MB"
venv/bin/python -c 'import numpy; assert numpy.__version__.startswith(("1.24", "1.26")), numpy.__version__'
echo "The base install takes $megabytes MB with NumPy and byte code, on top of an empty environment's $empty"
use_base

pip install "${wheel}[gym]"
use_gym

pip install "${wheel}[sim]"
lacks torch
use_builtin wheel

pip uninstall --yes pav_core
pip install "pav_core[sim] @ git+file://localhost$root#subdirectory=pav_core"
use_builtin git

rm -rf venv
"${PYTHON:-python3}" -m venv venv
pip install --no-compile openpi-client
before=$(venv/bin/python -m pip freeze | sort)
pip install --no-compile "$wheel"
changed=$(comm -23 <(echo "$before") <(venv/bin/python -m pip freeze | sort))
[[ -z $changed ]] || fail "Beside openpi-client, pav_core replaced: $changed"
venv/bin/python -m pip check
own_loop learn baseline=fixed:24 rollouts=openpi-bags | grep 'Verdict: deploy'
echo "Beside openpi-client: passed"
