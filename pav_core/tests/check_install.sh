#!/usr/bin/env bash
# Installs the committed pav_core[sim] outside the checkout and without ROS, from a wheel and then from a
# git URL, and runs `pav collect`, `pav inspect` and `pav eval` from each.
set -euo pipefail
root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset AMENT_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH

"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --quiet --quiet --disable-pip-version-check "$@"; }
pinned=(--no-compile --constraint "$root/ros2_ws/locks/python.txt" --constraint "$root/ros2_ws/locks/pins.in")

use() {
  venv/bin/python -c 'import importlib.util, sys; sys.exit(importlib.util.find_spec("rclpy") is not None)'
  venv/bin/pav collect --task place_cube --episodes 2 --out "$1"
  venv/bin/pav inspect "$1" | grep '2 bags: 2 read'
  venv/bin/pav eval --task place_cube --selector pav --selector fixed:10 --episodes 2 --report "$1.html"
  echo "Installed from $1: passed"
}

git clone --quiet "$root" checkout
pip wheel --no-deps --wheel-dir wheels checkout/pav_core
rm -rf checkout
pip install "${pinned[@]}" "$(echo wheels/*.whl)[sim]"
use wheel

pip uninstall --yes pav_core
pip install "${pinned[@]}" "pav_core[sim] @ git+file://localhost$root#subdirectory=pav_core"
use git
