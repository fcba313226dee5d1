#!/usr/bin/env bash
# Installs pav_core and all it needs into .venv, at the locked versions; with no ROS sourced, the ROS wheels too.
set -eo pipefail
cd "$(dirname "$0")"
root=$(dirname "$(pwd -P)")
venv=$root/.venv

pip_install() {
  # Python compiles the few modules that are used when it first imports them.
  "$venv/bin/python" -m pip install --quiet --quiet --disable-pip-version-check --no-compile \
    --no-warn-conflicts "$@"
}

pip_install --constraint locks/python.txt --requirement locks/build-tools.in

unresolved=(--requirement locks/no-deps.txt)
ros=()
if [[ -z $ROS_DISTRO ]]; then
  unresolved+=(--requirement locks/ros-wheels.txt)
  ros=(--requirement locks/ros-wheels.in --requirement locks/colcon.in)
fi
pip_install --no-deps --require-hashes "${unresolved[@]}"
# In the default editable mode the folder pav_core/ would hide the package from a Python started in the root.
pip_install --constraint locks/python.txt --requirement locks/pins.in "${ros[@]}" --no-build-isolation \
  --editable "$root/pav_core[sim,dev]" --config-settings editable_mode=compat

if [[ -z $ROS_DISTRO ]]; then
  # The wheels name the include folders of the machine that built them.
  includes=$("$venv/bin/python" -c \
    'import numpy, sysconfig; print(sysconfig.get_path("include"), numpy.get_include(), sep=";")')
  sed -i "s|\(INTERFACE_INCLUDE_DIRECTORIES \"\)/opt/python[^\"]*|\1$includes|" \
    "$venv"/share/*/cmake/*_generator_pyExport.cmake
fi
