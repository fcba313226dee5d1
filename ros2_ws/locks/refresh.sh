#!/usr/bin/env bash
# Rewrites the two lock files from the .in files and pav_core's dependencies. Pass --upgrade for newer versions.
set -euo pipefail
cd "$(dirname "$0")"
compile=(uv pip compile --quiet --no-annotate --custom-compile-command "make lock" "$@")

"${compile[@]}" ros-wheels.in --python-version 3.11 --generate-hashes --output-file ros-wheels.txt
# Only the ROS wheels are locked by hash. What they need from elsewhere is in python.txt.
awk '/^[a-z]/ { keep = /^ros-/ } keep || /^#/' ros-wheels.txt >ros-wheels.new
mv ros-wheels.new ros-wheels.txt

# The wheels exist only for Python 3.11 and 3.12; the rest also serves Humble's 3.10.
sed -n 's/^ros-.*/&; python_version in "3.11 3.12"/p' ros-wheels.in |
  "${compile[@]}" - build-tools.in colcon.in pins.in ../../pav_core/pyproject.toml --extra sim --extra dev \
    --universal --python-version 3.10 --excludes <(echo torch) --output-file python.txt
sed -i '/^ros-/d' python.txt
