#!/usr/bin/env bash
# Makes .venv, builds the workspace and writes ros2_ws/activate. A step runs only when its inputs have changed.
# ROS is the sourced distribution or, without one, the community wheels in locks/ros-wheels.txt.
set -eo pipefail
cd "$(dirname "$0")"
workspace=$(pwd -P)
root=$(dirname "$workspace")
venv=$root/.venv
stand_ins=$workspace/build/stand_ins

fail() {
  echo "$*" >&2
  exit 1
}

# step NAME INPUTS COMMAND...
step() {
  local stamp=$venv/stamps/$1 inputs
  inputs=$(sha256sum <<<"$2")
  if [[ ! -f $stamp || $(<"$stamp") != "$inputs" ]]; then
    rm -f "$stamp"
    "${@:3}"
    mkdir -p "$venv/stamps"
    echo "$inputs" >"$stamp"
  fi
}

contents() {
  find -H "$@" -type f -print0 | sort -z | xargs -0 sha256sum
}

# An activated shell must give the same build as a fresh one.
leave_workspace() {
  local name
  for name in AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH LD_LIBRARY_PATH PATH PYTHONPATH; do
    export "$name=$(tr : '\n' <<<"${!name}" | grep -vF -e "$workspace/" -e "$venv" | paste -sd:)"
  done
  unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
}

choose_ros() {
  if [[ -z $ROS_DISTRO && -f $venv/underlays ]]; then
    # Once set up on a ROS distribution, stay on it, even in a shell that has not sourced it.
    while read -r prefix; do
      if [[ -f $prefix/local_setup.bash ]]; then source "$prefix/local_setup.bash"; fi
    done <"$venv/underlays"
  fi
  if [[ -n $ROS_DISTRO ]]; then
    for python in ${PYTHON:-/usr/bin/python3 python3}; do
      if "$python" -c 'import rclpy' 2>/dev/null; then return; fi
    done
    fail "$python cannot import rclpy of ROS $ROS_DISTRO. Name the Python that can: make setup PYTHON=..."
  fi
  for python in ${PYTHON:-python3 python3.12 python3.11}; do
    if "$python" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null; then
      return
    fi
  done
  fail "No ROS is sourced, and the ROS wheels need Python 3.11 or 3.12." \
    "Source /opt/ros/*/setup.bash, or name such a Python: make setup PYTHON=..."
}

install_system_packages() {
  local packages=(cmake g++ libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libopengl0)
  if [[ $python == /usr/bin/* ]]; then packages+=("${python##*/}-dev" "${python##*/}-venv"); fi
  if [[ -n $ROS_DISTRO ]]; then packages+=(python3-colcon-common-extensions); fi
  ./system_packages.sh "${packages[@]}"
}

make_environment() {
  echo "Making .venv with $python and ROS ${ROS_DISTRO:-from the community wheels}"
  rm -rf "$venv" activate build install log
  "$python" -m venv ${ROS_DISTRO:+--system-site-packages} "$venv"
}

install_python_packages() {
  echo "Installing Python packages (a few minutes)"
  ./python_packages.sh
}

pip() {
  "$venv/bin/python" -m pip --quiet --quiet --disable-pip-version-check "$@"
}

# In a folder of its own, since it does not run on the MuJoCo in .venv.
install_metaworld() {
  rm -rf "$venv/metaworld"
  pip install --no-deps --no-compile --target "$venv/metaworld" --requirement locks/metaworld.txt
}

# So that the test of set-up needs no network.
fetch_build_tools() {
  local system
  rm -rf "$venv/wheels"
  pip download --dest "$venv/wheels" --constraint locks/python.txt --requirement locks/build-tools.in
  for system in locks/ubuntu-*.txt; do
    pip download --no-deps --dest "$venv/wheels/$(basename "$system" .txt)" --requirement "$system"
  done
}

# build INSTALL_FOLDER COLCON_OPTION...
build() (
  if [[ -z $ROS_DISTRO ]]; then export AMENT_PREFIX_PATH=$venv CMAKE_PREFIX_PATH=$venv; fi
  PATH=$venv/bin:$PATH
  mkdir -p log
  python -m colcon build --merge-install --install-base "$@" \
    --cmake-args -DBUILD_TESTING=OFF -DPython3_EXECUTABLE="$venv/bin/python" -DPYTHON_EXECUTABLE="$venv/bin/python" \
    >log/setup.txt 2>&1 || {
    tail -n 30 log/setup.txt >&2
    fail "The build failed; ros2_ws/log/setup.txt has all of its output. After a fix: make clean setup"
  }
)

build_workspace() {
  echo "Building pav_msgs and pav_ros"
  rm -rf build/{pav_ros,launch} install/share/pav_ros # Links to files that have since been removed would stop the build.
  build install --symlink-install --base-paths src
}

# The simulator needs the driver's message types. Where the driver is installed, its own are used.
build_stand_ins() {
  rm -rf "$stand_ins"
  local folder
  for folder in stand_ins/*/; do
    if ! (cd / && "$venv/bin/python" -c "import $(basename "$folder")" 2>/dev/null); then
      echo "Building a stand-in for $(basename "$folder")"
      build "$stand_ins/install" --build-base "$stand_ins/build" --paths "$folder"
      cp stand_ins/load_libraries.py "$stand_ins"/install/lib/python3*/site-packages/"$(basename "$folder")"/__init__.py
    fi
  done
}

# Where Python may not write byte code, as in many containers, every process would compile SciPy and torch anew.
compile_used_modules() {
  env -u PYTHONDONTWRITEBYTECODE "$venv/bin/python" - <<END
import importlib, pkgutil
import mujoco, onnxruntime, pav_core.cli, rclpy.action, sklearn.linear_model, torch._dynamo
for module in pkgutil.iter_modules(pav_core.cli.__path__, "pav_core.cli."):
    importlib.import_module(module.name)
END
}

write_activate() {
  local site
  site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  cat <<END
# Written by setup.sh. Source it from sh, bash or zsh.
_pav_options=\$-
set +u
unset _ROS_WHEELS_BOOTSTRAP_COMPLETE
. ${venv@Q}/bin/activate
END
  [[ -n $ROS_DISTRO ]] || echo "export AMENT_PREFIX_PATH=${venv@Q}"
  echo "COLCON_CURRENT_PREFIX=${workspace@Q}/install; . ${workspace@Q}/install/setup.sh"
  if [[ -d $stand_ins ]]; then
    cat <<END
# Last on every path, so that a driver's real packages come first whenever they are sourced.
export AMENT_PREFIX_PATH="\$AMENT_PREFIX_PATH":${stand_ins@Q}/install
export PYTHONPATH="\${PYTHONPATH%:}":${stand_ins@Q}/install${site#"$venv"}
END
  fi
  echo 'case $_pav_options in *u*) set -u ;; esac; unset _pav_options'
}

exec 9<"$workspace" && flock 9
leave_workspace
choose_ros
python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
install_system_packages
step environment "$root $python $ROS_DISTRO" make_environment
if [[ -n $ROS_DISTRO ]]; then
  tr : '\n' <<<"$COLCON_PREFIX_PATH:$AMENT_PREFIX_PATH" | grep . | tac >"$venv/underlays"
fi
step packages "$(contents locks python_packages.sh ../pav_core/pyproject.toml)" install_python_packages
step metaworld "$(contents locks/metaworld.txt)" install_metaworld
step build-tools "$(contents locks)" fetch_build_tools
step workspace "$(contents locks src/pav_msgs src/pav_ros/{setup.*,package.xml}; ls ../launch src/pav_ros/{config,rviz})
  $AMENT_PREFIX_PATH" build_workspace
step stand-ins "$(contents locks stand_ins) $AMENT_PREFIX_PATH" build_stand_ins
step byte-code "$(<"$venv/stamps/packages")" compile_used_modules
write_activate >activate.new && mv activate.new activate
echo "Ready. For a shell with pav and ROS: . ros2_ws/activate"
