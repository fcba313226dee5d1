#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing, or names the command that does.
set -euo pipefail

is_present() {
  case $1 in
    chromium) command -v chromium || command -v chromium-browser || command -v google-chrome ;;
    cmake | g++) command -v "$1" ;;
    python3-colcon-common-extensions) command -v colcon ;;
    *) dpkg-query --show --showformat '${Status}\n' "$1" | grep 'ok installed' ;;
  esac >/dev/null 2>&1
}

missing=()
for package in "$@"; do
  is_present "$package" || missing+=("$package")
done
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "Without apt-get, make sure that your system's equivalents of these are installed: ${missing[*]}" >&2
  exit 0
fi
as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID)); then
  if ! sudo --non-interactive true 2>/dev/null; then
    echo "System packages are missing. Run: sudo apt-get update && sudo apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo "${as_root[@]}")
fi
echo "Installing system packages: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
